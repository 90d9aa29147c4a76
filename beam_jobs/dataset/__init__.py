"""The stored dataset: its format, and how it is written and published.

A job goes like this. No module here imports Beam or TFDS before it has to, except `transforms`.

    start_quickly(beam_flags)  # In __main__ only.
    path = dataset_path(data_dir, name)
    runner = Runner(beam_flags)
    draft = Draft(path)
    if runner.dry_run:  # Touches neither the dataset nor any remote storage.
        return runner.run(wire, draft.scratch)
    source = describe_source(list_files(input), settings)
    if is_current(path, source):
        return draft.sweep()
    with draft:  # Waits for any other run, and cleans up after itself and killed runs.
        with progress.bar("Reading", total, "rows"):
            results = runner.run(wire, draft.scratch)  # Workers call `write_shard`.
        draft.check_rejected(rejected, unusable=..., total=..., noun="rows")
        draft.publish(kind="table", shards=results["shards"], rejected=rejected, ...)
"""
