from moorage.runtime.control.requests import Request


def test_the_tags_that_released_nodes_send_are_understood():
    released = """StartSession Configure SetScope StartAgent StartCommand Decide Resume Steer Cancel
        Undo Redo Upload ListJobs StopJob"""
    configs = [kind.__struct_config__ for kind in Request.__subclasses__()]
    known = {(config.tag_field, config.tag) for config in configs}
    assert known >= {("type", tag) for tag in released.split()}
