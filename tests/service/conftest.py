import pytest
import trustme


@pytest.fixture
def issue(folder):
    """Makes an authority, writes NAME.pem and NAME.key for each name, and gives its own file."""

    def issue(authority, *names):
        ca = trustme.CA()
        for name in names:
            leaf = ca.issue_cert("127.0.0.1", "localhost", common_name=name)
            leaf.cert_chain_pems[0].write_to_path(folder / f"{name}.pem")
            leaf.private_key_pem.write_to_path(folder / f"{name}.key")
        ca.cert_pem.write_to_path(folder / f"{authority}.pem")
        return folder / f"{authority}.pem"

    return issue
