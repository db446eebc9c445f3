@echo off
rem prepare.cmd server, chat or tray: install if need be, then set PROGRAM and PYTHON for a launcher.
rem stdin and stdout belong to the MCP client. This file is ASCII, as cmd reads it in a code page.

rem The current folder may be the project, and no program is to be taken from there.
set "NoDefaultCurrentDirectoryInExePath=1"
for %%F in ("%~dp0..") do set "HERE=%%~fF"

rem The Windows ZIP carries its own Python.
set "PROGRAM=%HERE%\mcp-coding-agent.exe"
set "PYTHON=%HERE%\python\python.exe"
if exist "%PYTHON%" exit /b 0

set "PROGRAM=%HERE%\.venv\Scripts\mcp-coding-agent.exe"
set "PYTHON=%HERE%\.venv\Scripts\python.exe"
if not exist "%PYTHON%" goto find_python
"%PYTHON%" -I -S "%HERE%\scripts\install.py" %1 --check <nul >nul 2>nul
if "%errorlevel%"=="0" exit /b 0

:find_python
rem Versions whose wheels are surely published come first.
set "FOUND="
for %%V in (-3.13 -3.12 -3) do (
  set "CANDIDATE=py"
  call :try %%V
)
rem In WindowsApps, python may be a stub that would hide a real one later on the PATH.
set "OUTSIDE_STORE=%PATH:\WindowsApps=\WindowsApps.skipped%"
for %%P in (python.exe python3.exe) do (
  set "CANDIDATE=%%~$OUTSIDE_STORE:P"
  call :try
)
set "OUTSIDE_STORE="
for %%P in (python python3) do (
  set "CANDIDATE=%%P"
  call :try
)
for /d %%D in ("%LOCALAPPDATA%\Programs\Python\Python3*" "%ProgramFiles%\Python3*" "%APPDATA%\uv\python\cpython-3*" "%USERPROFILE%\mini*3" "%USERPROFILE%\anaconda*") do (
  set "CANDIDATE=%%~D\python.exe"
  call :try
)
if defined FOUND goto install
echo mcp-coding-agent: found no Python 3.11 or newer. Install one from python.org or with `winget install Python.Python.3.13`, or use the Windows ZIP, which has its own. >&2
goto failed

:install
"%FOUND%" %FOUND_VERSION% -I "%HERE%\scripts\install.py" %1 <nul >&2
if "%errorlevel%"=="0" exit /b 0

:failed
rem A window that a double click opened would close before it is read.
pause >&2
exit /b 1

:try
if defined FOUND exit /b 0
if not defined CANDIDATE exit /b 0
"%CANDIDATE%" %1 -I -c "import ensurepip, sys; sys.exit(sys.version_info < (3, 11))" <nul >nul 2>nul
if not "%errorlevel%"=="0" exit /b 0
set "FOUND=%CANDIDATE%"
set "FOUND_VERSION=%1"
exit /b 0
