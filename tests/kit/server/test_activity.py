from tests.harness import open_parts, until


def test_the_activity_has_every_command_and_path_of_a_call(launch, root, environ):
    agent, names = launch(), [f"f{number}.txt" for number in range(8)]
    agent.ok("write_file", files=[{"path": name, "content": "private"} for name in names])
    agent.ok("run_command", command="python3 --version", then=["python3 -V", "pytest --version"])
    activity = open_parts(root, environ).activity
    until(lambda: len(activity.latest()) == 2)
    assert [call.target for call in activity.latest()] == [
        "python3 --version, python3 -V, pytest --version",
        ", ".join(names),
    ]
    activity.close()
