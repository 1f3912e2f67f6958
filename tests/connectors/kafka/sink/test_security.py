"""The sink has four clients, and each must log in: for topics, for records, and two for its marker."""

import json
import logging

import pytest
from confluent_kafka.admin import ScramCredentialInfo, ScramMechanism, UserScramCredentialUpsertion

from rowtide.core.errors import SetupError
from tests.connectors.kafka.sink.sending import EXACTLY_ONCE, ITEMS, inserts
from tests.servers.certificates import Identity
from tests.servers.kafka import PASSWORD, USER

pytestmark = pytest.mark.xdist_group("kafka")


def login(module, mechanism, password=PASSWORD):
    jaas = f'org.apache.kafka.common.security.{module} required username="{USER}" password="{password}";'
    return {"sasl.mechanism": mechanism, "sasl.jaas.config": jaas}


def over(kafka, protocol, config):
    trust = {"security.protocol": protocol, "ssl.truststore.certificates": kafka.authority.certificate_pem}
    return {"bootstrap.servers": kafka.addresses[protocol], "kafka.config": trust | config}


def test_a_job_goes_on_exactly_once_over_each_protocol(kafka, sink_job, topic):
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    kafka.admin.alter_user_scram_credentials([UserScramCredentialUpsertion(USER, scram, PASSWORD.encode())])[
        USER
    ].result()
    me = Identity("client", kafka.authority)
    logins = {
        "SSL": {"ssl.keystore.key": me.key_pem, "ssl.keystore.certificate.chain": me.certificate_pem},
        "SASL_PLAINTEXT": login("plain.PlainLoginModule", "PLAIN"),
        "SASL_SSL": login("scram.ScramLoginModule", "SCRAM-SHA-512"),
    }
    job = None
    for number, (protocol, config) in enumerate(logins.items()):
        job = sink_job(EXACTLY_ONCE | over(kafka, protocol, config), job).start(ITEMS)
        job.epoch(inserts(number))
    assert sorted(json.loads(message.value())["id"] for message in kafka.messages(topic)) == [0, 1, 2]


@pytest.mark.parametrize("semantics", [{}, EXACTLY_ONCE], ids=["at least once", "exactly once"])
def test_a_refusal_is_not_retried_and_shows_no_password(kafka, sink_job, semantics, caplog):
    caplog.set_level(logging.DEBUG)
    wrong = login("plain.PlainLoginModule", "PLAIN", "not-the-password")
    stranger = {"ssl.truststore.certificates": Identity("stranger").certificate_pem}
    for config, problem in ((wrong, "refuses the login"), (wrong | stranger, "certificate verify failed")):
        with pytest.raises(SetupError, match=problem) as refusal:
            sink_job(semantics | over(kafka, "SASL_SSL", config)).start(ITEMS).epoch(inserts(1))
        assert "not-the-password" not in f"{refusal.value} {caplog.text}"
