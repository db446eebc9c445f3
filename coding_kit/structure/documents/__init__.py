"""Word, Excel and PowerPoint files as lines of text. These modules run in the child process."""
