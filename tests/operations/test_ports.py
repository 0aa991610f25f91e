"""Each test process starts servers, and none may get a port that another has yet to listen on."""

from deploy import ports


def test_a_reserved_port_is_not_given_out_again_though_nothing_listens_on_it(monkeypatch):
    [taken] = ports.reserve_ports(1)
    monkeypatch.setattr(ports, "PORTS", range(taken, taken + 50))

    assert taken not in ports.reserve_ports(30)
