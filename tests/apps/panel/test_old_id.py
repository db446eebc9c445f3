from tests.apps.panel import rig


def test_an_old_chat_cannot_read_the_new_folder(root, environ, tmp_path):
    (other := tmp_path / "other").mkdir()
    (other / "a.txt").write_text("theirs\n")
    with rig.panel_process([root], environ, tmp_path / "log") as panel, panel.agent() as agent:
        old_id = panel.workspace_id
        panel.do("folder", path=str(other))
        panel.do("pause", paused=False)
        for tool, arguments in [
            ("read_file", {"path": "a.txt"}),
            ("list_files", {}),
            ("search_code", {"query": "theirs"}),
            ("inspect_git", {"command": "status"}),
        ]:
            assert "out of date" in agent.refused(tool, workspace_id=old_id, **arguments)
        assert panel.workspace_id in agent.ok("workspace_info", workspace_id=old_id)
        assert agent.ok("read_file", path="a.txt", workspace_id=panel.workspace_id) == "1|theirs"
