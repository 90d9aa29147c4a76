"""What every part of the project uses: errors, files, threads, progress, CSV and pages."""
