import io

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

import train
from tests.images import drawn as scenes
from tests.photo_models import tiny
from train.images import holds, video


def write(path, pictures, rate=12, codec="libx264", turn=None, **options):
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codec, rate)
        stream.codec_context.width, stream.codec_context.height = pictures[0].size
        if turn:
            stream.set_display_rotation(*turn)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_image(picture)))
        container.mux(stream.encode())
    return str(path)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_frames_are_turned_as_a_player_shows_them(tmp_path, degrees, mirrored):
    scene = scenes.scene(0, (320, 160))
    path = write(tmp_path / "a.mov", [scene], turn=(degrees, mirrored))
    ((_, frame),) = video.frames(path, 4, 160)
    wanted = scene.resize((160, 80)).rotate(degrees, expand=True)
    wanted = ImageOps.mirror(wanted) if mirrored else wanted
    assert np.abs(np.float32(Image.open(io.BytesIO(frame))) - np.float32(wanted)).mean() < 8


def test_a_title_in_another_encoding_is_no_damage(tmp_path):
    path = tmp_path / "a.avi"
    write(path, [scenes.scene(0, (64, 48))], codec="mpeg4")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"\xe9t\xe9!"))
    assert len(list(video.frames(str(path), 4, 64))) == 1


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.webm", "vp8"), ("a.avi", "mpeg4"), ("a.ts", "h264")],
)
def test_frames_come_at_the_asked_rate_from_zero(tmp_path, name, codec):
    path = write(tmp_path / name, [scenes.scene(0, (64, 48))] * 60, 30, codec)
    assert [seconds for seconds, _ in video.frames(path, 3, 64)] == pytest.approx(
        np.arange(6) / 3, abs=0.002
    )
    assert len(list(video.frames(path, 1000, 64))) == 60


def held(labels, fps=4):
    timeline = holds.Timeline()
    for number, label in enumerate(labels):
        timeline.add(number / fps, label)
    return timeline.holds()


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.integers(-1, 3), min_size=4, max_size=4), st.sampled_from([1, 2, 4, 10]))
def test_single_frames_neither_end_a_hold_nor_start_one(flickers, fps):
    labels = np.repeat([0, holds.UNKNOWN, 1, 0], 12)
    labels[6::12] = flickers
    found = [(x.label, round(x.start * fps), round(x.end * fps)) for x in held(labels, fps)]
    assert [label for label, _, _ in found] == [0, 1, 0]
    np.testing.assert_allclose(found, [(0, 0, 12), (1, 24, 36), (0, 36, 48)], atol=1)


def test_passing_through_poses_holds_none():
    assert not held([0, 0, 0, 1, 1, 1, 2, 2, 2]) and not held([0, 1, 2] * 9) and not held([0])


def test_a_clip_gets_a_row_a_frame_and_its_holds(home, trained, tmp_path, capsys):
    model = train.load(trained.path)
    photos = (
        model.predict(home / "drawings")
        .sort_values("confidence")
        .drop_duplicates("label", keep="last")
    )
    (first, one), (second, other) = photos[["path", "label"]].to_numpy()[-2:]
    a, b = (Image.open(path).resize((128, 128)) for path in (first, second))
    blank = Image.new("RGB", a.size, "navy")
    clip = write(tmp_path / "clip.MP4", [a] * 12 + [b] * 3 + [a] * 9 + [blank] * 18 + [b] * 18)
    tiny.predict(trained, [clip, first], tmp_path / "p.csv")
    *frames, photo = tiny.rows(tmp_path / "p.csv")
    assert [float(row["seconds"]) for row in frames] == [n / 4 for n in range(20)]
    assert [row["known"] for row in frames] == ["true"] * 8 + ["false"] * 6 + ["true"] * 6
    assert photo["seconds"] == "" and frames[4]["label"] == other
    assert f"  0:00.0 to 0:02.0  {one}\n  0:03.5 to 0:05.0  {other}\n" in capsys.readouterr().out
    assert len(model.predict(clip, fps=1)) == 5


def test_what_is_no_video_keeps_a_row_with_its_reason(trained, tmp_path):
    pictures = [scenes.scene(number, (64, 48)) for number in range(24)]
    write(tmp_path / "whole.mp4", pictures, movflags="faststart")
    content = (tmp_path / "whole.mp4").read_bytes()
    (tmp_path / "cut.mp4").write_bytes(content[: len(content) * 3 // 4])
    (tmp_path / "empty.mov").touch()
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile whole.mp4\n")
    rows = train.load(trained.path).predict(tmp_path)
    rows["path"] = rows.path.str.rpartition("/")[2]
    assert list(rows.path[rows.error.notna()]) == ["cut.mp4", "empty.mov", "list.mp4"]
    assert 0 < rows.label[rows.path == "cut.mp4"].count() < sum(rows.path == "whole.mp4") == 8
