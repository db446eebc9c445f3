@echo off
rem Serve a project over stdio ("Local MCP"). In a terminal: install, then show what to paste.
rem Usage: start_mcp.cmd [WORKSPACE] [FLAGS], or drop a folder on this file. --help lists the flags.
rem start_mcp.cmd chat [WORKSPACE] [FLAGS] opens the chat instead.
setlocal DisableDelayedExpansion

rem The folder to serve when no argument, variable or config file names one. Edit it freely.
set "DEFAULT_WORKSPACE=%~dp0my_coding_workspace"

if "%~1"=="chat" goto chat
call "%~dp0scripts\prepare.cmd" server
if errorlevel 1 exit /b 1
"%PROGRAM%" --no-http --default-workspace "%DEFAULT_WORKSPACE%" --launcher "%PROGRAM%" %*
set "CODE=%errorlevel%"

rem A window that a double click opened would close before it is read. A client has no window.
"%PYTHON%" -I -S -c "import sys; sys.exit(not sys.stdin.isatty())"
if not errorlevel 1 pause >&2
exit /b %CODE%

:chat
call "%~dp0scripts\prepare.cmd" chat
if errorlevel 1 exit /b 1
"%PROGRAM%" %*
exit /b %errorlevel%
