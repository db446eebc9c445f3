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


def test_a_refused_step_leaves_no_typed_password_in_the_activity(agent, root, environ):
    for step in ("type Password hunter2", {"type": "Password", "value": "hunter2"}):
        agent.refused("view_page", url="a.html", steps=[step])
    activity = open_parts(root, environ).activity
    until(lambda: len(activity.latest()) == 2)
    reasons = [call.reason for call in activity.latest()]
    assert [each.kind for each in reasons] == ["argument.must_be", "page.bad_step"]
    assert "hunter2" not in str([each.stored() for each in reasons])
