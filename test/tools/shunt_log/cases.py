"""Runs the installed shunt_log on made-up logs, in the current folder."""

from __future__ import annotations

import gzip
import html.parser
import itertools
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from cluster import RAILS, Cluster, busy_month

# Real lines of Shunt 0.1. Of four jobs, two were running when host c's rail0 began to drop every packet.
OLD_LOG = Path(__file__).with_name("version-0.1.jsonl")
NIC_OF_C = "NIC tcp:rail0 of host c, or its cable or switch port"
NIC_OF_D = "NIC tcp:rail0 of host d, or its cable or switch port"
RAIL = "rail tcp:rail0 as a whole, such as its switch"
A_OR_C = "ambiguous: tcp:rail0 of host a or of host c, or the network between them"


def run(*arguments: str, given: str | bytes = "") -> subprocess.CompletedProcess:
    data = given.encode() if isinstance(given, str) else given
    return subprocess.run(["shunt_log", *arguments], input=data, capture_output=True)


def answer(*arguments: str, given: str | bytes = "") -> str:
    result = run(*arguments, given=given)
    assert result.returncode == 0 and not result.stderr, result
    return result.stdout.decode()


class Case(unittest.TestCase):
    def setUp(self):
        self.cluster = Cluster()
        self.job = self.cluster.job

    def check(self, verdicts, *phrases, given=None, options=()):
        text = answer(*options, given=given or self.cluster.text())
        self.assertEqual(re.findall(r"(?m)^Fault \d+ of \d+: (.*)", text), verdicts, text)
        for phrase in phrases:
            self.assertIn(phrase, text)
        return text


class Verdicts(Case):
    def test_a_nic_is_blamed_and_both_ends_count_once(self):
        self.cluster.clock_offsets = {"a": 2.5, "b": -1.5}
        job = self.job("aabbcc")
        job.fail(job.touching("c"), 100, 101)
        self.check([NIC_OF_C], "8 lanes of 1 job", "(8.0 s over all lanes)", "from a and b to other hosts kept working")

    def test_times_and_cost(self):
        job = self.job("abc")
        job.fail(job.touching("c"), 60, 100)
        job.fail(job.touching("c"), 200, 230, event="demoted", cause="loss: 3 of 9")
        self.check([NIC_OF_C], "Since 2026-03-02T14:01:00Z.", "down for 40.0 s and degraded for 30.0 s", "loss: 3 of 9")

    def test_two_hosts_are_ambiguous(self):
        job = self.job("ac")
        job.fail(job.pairs, 100)
        self.check([A_OR_C], "shunt_rails", "1 lane had not come back when the job ended", "down for 15.0 min")

    def test_a_missing_link_settles_it(self):
        job = self.job("ac")
        job.fail(job.pairs, 100, without_link="c")
        self.check([NIC_OF_C], "The link was down at c")

    def test_a_direct_cable_is_one_finding_whichever_end_notices(self):
        job = self.job("ac")
        for time, noticed in ((100, "a"), (200, "ac"), (300, "c")):
            job.fail(job.pairs, time, time + 10, without_link=noticed)
        self.check([A_OR_C], "failed 3 times")

    def test_another_jobs_healthy_lane_settles_it(self):
        job = self.job("ac")
        job.fail(job.pairs, 100)
        self.job("ab")
        self.check([NIC_OF_C])

    def test_a_lane_that_worked_at_another_time_does_not(self):
        self.job("cb", 0, 50)
        job = self.job("ac", 60, 200)
        job.fail(job.pairs, 100)
        self.job("cb", 300, 400)
        self.check([A_OR_C], "Only the NIC of c has been seen to work since")

    def test_a_heartbeat_shows_how_long_a_killed_job_ran(self):
        job = self.job("ac", end=None)
        job.fail(job.pairs, 100)
        job.log(700, 0, 0, "running")
        self.check([A_OR_C], "down for at least 10.0 min")

    def test_both_nics_work_with_others(self):
        job = self.job("abc")
        job.fail([(0, 2)], 100)
        self.check(["the path between hosts a and c on tcp:rail0, rather than a NIC"])

    def test_jobs_one_after_another_have_a_host_in_common(self):
        first = self.job("ac", 0, 200)
        first.fail(first.pairs, 100)
        second = self.job("bc", 5000, 6000, rails=RAILS[1:])
        second.fail(second.pairs, 5000, event="unavailable")
        text = self.check(["probably " + NIC_OF_C], "2 lanes of 2 jobs", "Still faulty when last seen")
        self.assertNotIn("flapping", text)
        self.job("cd", 7200, 8000)
        self.check(["probably " + NIC_OF_C], "Working again since 2026-03-02T16:00:00Z")

    def test_idle_lanes_that_notice_nothing_neither_clear_nor_repair_a_nic(self):
        job = self.job("abcdefg")
        job.fail([(1, 2), (2, 3)], 100)
        self.job("bc", 0, 5000)
        self.check([NIC_OF_C], "Its lanes to a, e, f and g stayed up", "Still faulty")

    def test_a_peer_of_two_bad_nics_is_innocent(self):
        job = self.job("abcd", pairs=["ab", "ac", "ad"])
        job.fail(job.touching("c", "d"), 100)
        self.check([NIC_OF_C, NIC_OF_D])

    def test_two_nics_of_one_rail(self):
        for later in (0, 3, 400):
            self.setUp()
            job = self.job("abcde")
            job.fail(job.touching("c"), 100)
            job.fail([(0, 3), (1, 3), (3, 4)], 100 + later)
            self.check([NIC_OF_C, NIC_OF_D])

    def test_nics_of_three_hosts_lose_their_links_in_turn(self):
        job = self.job("acd")
        job.fail(job.touching("c"), 100, without_link="c")
        job.fail([(0, 2)], 104, without_link="d")
        self.check([NIC_OF_C, NIC_OF_D])

    def test_a_nic_that_was_bad_once_is_not_blamed_for_its_peer(self):
        first = self.job("abcef")
        first.fail(first.touching("c"), 100, 200)
        for hosts in ("cd", "ad"):
            job = self.job(hosts, 5000, 6000)
            job.fail(job.pairs, 5500)
        self.check([NIC_OF_D, NIC_OF_C], "2 lanes of 2 jobs", "4 lanes of 1 job")

    def test_a_rail_and_later_a_nic(self):
        self.cluster.clock_offsets = {"a": 2, "e": -2}
        jobs = [self.job(hosts) for hosts in ("abc", "de")]
        for job in jobs:
            job.fail(job.pairs, 100, 200)
        jobs[0].fail(jobs[0].touching("c"), 500, 600)
        self.check([RAIL, NIC_OF_C], "4 lanes of 2 jobs")

    def test_short_jobs_with_different_faults_follow_each_other_closely(self):
        for start, failing in ((0, "ab"), (4, "c"), (8, "d")):
            job = self.job("ab" + failing.replace("ab", "c"), start, start + 3)
            job.fail(job.touching(*failing), start + 1)
        self.check([NIC_OF_C, NIC_OF_D, RAIL])

    def test_a_sick_nic_soon_after_its_peer_was_repaired(self):
        first = self.job("acd", 0, 20)
        first.fail(first.touching("c"), 10, 19)
        second = self.job("acd", 21, 30)
        second.fail(second.touching("d"), 22, event="demoted")
        self.assertEqual(self.check([NIC_OF_D, NIC_OF_C]).count("2 lanes of 1 job"), 2)

    def test_a_dead_rail_that_small_jobs_find_one_after_another(self):
        for number, hosts in enumerate(("ab", "cd", "ef")):
            job = self.job(hosts, 2000 * number, 2000 * number + 100, rails=RAILS[1:])
            job.fail(job.pairs, 2000 * number, event="unavailable")
        self.check([RAIL], "Since 2026-03-02T14:00:00Z or earlier", "3 lanes of 3 jobs")

    def test_a_dead_rail_that_a_quiet_job_notices_late(self):
        for hosts, noticed in (("abcdef", 100), ("ghijkl", 400)):
            job = self.job(hosts)
            job.fail(job.pairs, noticed, 900)
        self.check([RAIL], "Since 2026-03-02T14:01:40Z", "30 lanes of 2 jobs", "did not all fail at once")

    def test_a_sick_switch_shows_on_one_link_after_another(self):
        for lasts in (10, 3000):
            self.setUp()
            job = self.job("abcdefgh", end=5000)
            for number, pair in enumerate(job.pairs[::2] + job.pairs[1::2]):
                job.fail([pair], 100 + 60 * number, 100 + 60 * number + lasts, event="demoted")
            self.check(["probably " + RAIL], "28 lanes of 1 job")

    def test_nics_that_fail_one_after_another_are_no_rail(self):
        job = self.job("abcdefgh")
        for rank in (2, 3, 4):
            job.fail([pair for pair in job.pairs if rank in pair and not set(pair) & set(range(2, rank))], 100 * rank)
        self.check([NIC_OF_C, NIC_OF_D, NIC_OF_D.replace("host d", "host e")])

    def test_one_switch_of_a_rail(self):
        job = self.job("abcdefgh")
        job.fail(job.touching("f", "g", "h"), 100, without_link="fgh")
        self.check(["a part of rail tcp:rail0, such as the switch or uplink of f, g and h"])

    def test_an_uplink(self):
        job = self.job("abcde")
        job.fail(list(itertools.product((0, 1, 2), (3, 4))), 100)
        self.check(["a part of rail tcp:rail0, such as the switch or uplink of d and e"])

    def test_nics_that_were_dead_before_the_job_are_no_switch(self):
        job = self.job("abcde", rails=RAILS[1:])
        job.both(0, "up", [(0, 1)], lane=RAILS[0])
        job.fail(job.touching("c", "d", "e"), 0, event="unavailable")
        self.check([NIC_OF_C, NIC_OF_D, NIC_OF_D.replace("host d", "host e")])

    def test_flapping_is_one_finding(self):
        for period, (hosts, failing, verdict) in itertools.product(
            (2, 70), (("abc", "c", NIC_OF_C), ("abc", "ab", RAIL))
        ):
            self.setUp()
            job = self.job(hosts)
            for flap in range(10):
                job.fail(job.touching(*failing), 100 + period * flap, 101 + period * flap)
            self.check([verdict], "it failed 10 times", "down for 10.0 s", "Working again")

    def test_a_host_that_crashes_ends_its_job(self):
        job = self.job("abc", end=None, name="slurm.pmix.7.0")
        for rank in (0, 1):
            job.log(100, rank, 2, "lost", lane=RAILS[0], cause="no answer")
            job.log(101, rank, 2, "outage", cause="tcp:rail0 (no answer), tcp:rail1 (no answer)")
        job.log(701, 0, 2, "unreachable", cause="tcp:rail0 (no answer), tcp:rail1 (no answer)")
        for record in self.cluster.records:
            record["batch_job"] = "7"
        self.check(
            ["host c, whose NICs tcp:rail0 and tcp:rail1 failed together"],
            "1 outage, with no lane left for 10.0 min",
            "It ended 1 job: 7 (slurm.pmix.7.0)",
        )

    def test_an_outage_is_put_down_to_the_last_lane(self):
        job = self.job("abc")
        job.fail(job.touching("c"), 100)
        job.fail([(0, 1), (1, 2)], 500, 520, RAILS[1])
        job.both(500.3, "outage", [(1, 2)], cause="tcp:rail0 (no answer), tcp:rail1 (no answer)")
        job.both(519.9, "resumed", [(1, 2)], lane=RAILS[1])
        first, second, _ = self.check([NIC_OF_C, "NIC tcp:rail1 of host b, or its cable or switch port"]).split("\n\n")
        self.assertIn("No outage", first)
        self.assertIn("1 outage, with no lane left for 19.6 s", second)
        self.assertNotIn("It ended", second)

    def test_faults_that_strike_together_share_the_outage(self):
        job = self.job("abc")
        for rail in RAILS:
            job.fail(job.pairs, 100, 200, rail)
        job.both(100.5, "outage", job.pairs, cause="tcp:rail0 (no answer), tcp:rail1 (no answer)")
        self.assertEqual(self.check([RAIL, RAIL.replace("rail0", "rail1")]).count("1 outage, with no lane left"), 2)

    def test_routine_events_and_killed_processes_are_no_fault(self):
        job = self.job("abc")
        job.both(10, "suspect", job.pairs, lane=RAILS[0], cause="no answer for 9 ms")
        job.both(11, "cleared", job.pairs, lane=RAILS[0])
        job.both(50, "idle", job.pairs)
        job.both(60, "of a later version", job.pairs)
        killed = self.job("abc", end=None)
        killed.log(100, 0, 2, "lost", lane=RAILS[0], cause="connection reset by peer", using=RAILS[1])
        killed.log(100, 1, 2, "lost", lane=RAILS[0], cause="transport retries exceeded")
        killed.log(103, 1, 2, "unreachable", cause="rank 2 on c has died (its host refuses connections: ...)")
        text = self.check([], "No fault of a NIC, host or rail", "a dying process closed, in 1 job: job2")
        self.assertNotIn("Skipped", text)

    def test_names_that_differ_between_the_ends(self):
        job = self.job(["a.site", "b.site", "c.site"], rails=())
        for rank in (0, 1):
            job.log(100, rank, 2, "lost", lane="openib:mlx5_0:1->mlx5_1:1", cause="no answer")
            job.log(100, 2, rank, "lost", lane="openib:mlx5_1:1->mlx5_0:1", cause="no answer")
        for record in self.cluster.records:
            record["peer_host"] = record["peer_host"][0]
        self.check(["NIC openib:mlx5_1:1 of host c.site, or its cable or switch port"], "2 lanes of 1 job")

    def test_a_spawned_job_shares_its_lanes_with_its_parent(self):
        parent, child = self.job("a", name="parent"), self.job("c", name="child")
        for job, other in ((parent, child), (child, parent)):
            job.log(100, 0, 0, "lost", lane=RAILS[0], cause="no answer", peer_job=other.name)
            self.cluster.records[-1]["peer_host"] = other.hosts[0]
        self.check([A_OR_C], "1 lane of")

    def test_a_name_that_is_used_again_is_another_job(self):
        for start, hosts in ((0, "ac"), (5000, "bcd")):
            job = self.job(hosts, start, start + 200, name="1580400641")
            job.fail(job.touching("c"), start + 100)
        self.check([NIC_OF_C], "3 lanes of 2 jobs, down for 3.3 min")
        self.check([NIC_OF_C], "2 lanes of 1 job", options=["--since", "2026-03-02T15:00Z"])

    def test_the_name_of_a_killed_job_is_used_again(self):
        job = self.job("abc", end=None, name="1580400641")
        job.fail(job.touching("c"), 100)
        job.log(400, 0, 0, "running")
        self.job("abc", 500000, 501000, name=job.name)
        self.check([NIC_OF_C], "down for at least 5.0 min", "of 2 jobs on 3 hosts")

    def test_a_busy_cluster(self):
        self.cluster = busy_month(5)
        verdicts = [NIC_OF_C.replace("host c", "host node17"), RAIL.replace("rail0", "rail1")]
        self.check(verdicts, "it failed 14 times", "of 5 jobs")
        self.cluster.as_version_0_1()
        self.check(verdicts, "it failed 14 times", "of 5 jobs")


class OldLogs(Case):
    def test_real_lines(self):
        lines = OLD_LOG.read_text()
        whole = f"Read {len(lines.splitlines())} lines of 4 jobs on 4 hosts"
        self.assertNotIn("Skipped", self.check([NIC_OF_C], "4 lanes of 3 jobs", "Still faulty", whole, given=lines))

    def test_without_the_log_of_the_faulty_host(self):
        job = self.job("abc")
        job.fail(job.touching("c"), 100, 200)
        self.cluster.as_version_0_1()
        self.cluster.records = [record for record in self.cluster.records if record["host"] != "c"]
        self.check([NIC_OF_C.replace("host c", "host (unknown)")], "the host of rank 2, whose log is missing")

    def test_a_rail_that_stays_down(self):
        job = self.job("abc")
        job.fail(job.pairs, 100)
        self.cluster.as_version_0_1()
        self.check([RAIL], "Still faulty", "down for an unknown time")

    def test_jobs_that_run_at_once_with_the_same_rank_on_a_host(self):
        job = self.job("ac")
        self.job("ab", 50)
        job.fail(job.pairs, 100, 200)
        self.cluster.as_version_0_1()
        self.check([NIC_OF_C], "1 lane of 1 job")


class Inputs(Case):
    def setUp(self):
        super().setUp()
        job = self.job("abc")
        job.fail(job.touching("c"), 100, 200)
        self.lines = self.cluster.text().splitlines()

    def test_every_form_gives_the_same_findings(self):
        clean = self.cluster.text()
        Path("logs/old").mkdir(parents=True)
        Path("logs/new").write_text("\n".join(self.lines[::2]))
        Path("logs/old/1.gz").write_bytes(gzip.compress("\n".join(self.lines[1::2]).encode()))
        expected = answer(given=clean).split("\n\n")[0]
        for text in (
            answer("logs"),
            answer("logs/new", "logs", "-", given=clean),
            answer(given="\ufeff" + "\r\n\r\n".join(reversed(self.lines))),
            answer(given="".join(self.lines)),
            answer(given="".join(f"Mar  2 14:00:00 a shunt[12]: {line}\n" for line in self.lines)),
        ):
            self.assertEqual(text.split("\n\n")[0], expected)
            self.assertNotIn("Skipped", text)

    def test_bad_lines_are_skipped_and_counted(self):
        good = self.lines[0]
        bad = ["kernel: eth0 up", "{}", '{"time":1}', "[1]", good[:40], '{"a":' + "[" * 100000, "\0\xff"]
        bad += [re.sub(r'"time":\d+', f'"time":{time}', good) for time in ("NaN", "1e999", '"noon"', "-1")]
        bad += [
            re.sub(f'"{field}":[^,]+', f'"{field}":[]', good) for field in ("rank", "host", "peer", "lane", "event")
        ]
        # Each whole line follows what a killed writer has left.
        glued = [good[:25] + line for line in self.lines]
        given = "\n".join(bad + glued).encode("latin-1")
        skipped = f"Skipped {len(bad) + len(glued)} cut-off or foreign lines, the first at standard input:1"
        self.check([NIC_OF_C], "2 lanes of 1 job, down for 100.0 s", skipped, given=given)

    def test_a_file_that_cannot_be_read_does_not_cost_the_others(self):
        Path("shared").mkdir()
        Path("shared/cut.gz").write_bytes(gzip.compress(b"x" * 100)[:-10])
        Path("shared/gone").symlink_to("absent")
        Path("shared/whole").write_text(self.cluster.text())
        result = run("shared")
        self.assertEqual(result.returncode, 0)
        self.assertRegex(result.stderr.decode(), r"^shunt_log: cannot read shared/cut.gz: .*\n$")
        self.assertIn(NIC_OF_C, result.stdout.decode())
        self.assertIn("Could not read 1 file: shared/cut.gz.", result.stdout.decode())
        self.assertIn(b"\nshunt_log_files_unread 1\n", run("shared", "-f", "prometheus").stdout)

    def test_errors_name_their_cause(self):
        Path("cut.gz").write_bytes(gzip.compress(b"x" * 100)[:-10])
        for arguments, message in (
            (["absent"], "cannot read absent: No such file"),
            (["cut.gz"], "cannot read cut.gz: "),
            (["-o", "absent/page.html"], "cannot write absent/page.html: No such file"),
            (["--since", "yesterday"], "'yesterday' is no time"),
        ):
            result = run(*arguments)
            self.assertEqual(result.returncode, 2)
            self.assertIn(message, result.stderr.decode())
        self.assertIn("No events were found", answer())


class Page(html.parser.HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.references, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.references |= {value for name, value in attributes if name in ("href", "src") or name.startswith("on")}

    def handle_data(self, data):
        self.text += data


class Outputs(Case):
    def metrics(self):
        answer("-o", "shunt.prom", given=self.cluster.text())
        text = Path("shunt.prom").read_text()
        if shutil.which("promtool"):
            subprocess.run(["promtool", "check", "metrics"], input=text.encode(), check=True)
        samples = [line for line in text.splitlines() if not re.fullmatch(r"# (HELP \w+ .+|TYPE \w+ gauge)", line)]
        for line in samples:
            self.assertRegex(line, r'^\w+(\{(\w+="([^"\\]|\\["\\])*",?)+\})? [0-9.]+$')
        series = dict(line.rsplit(" ", 1) for line in samples)
        self.assertEqual(len(series), len(samples))
        return series

    def test_names_stay_text(self):
        name = '"><script>x</script><img src=y>\x1b]0;z\x07\x9b\n\u202e\ud800\\é'
        shown = r'"><script>x</script><img src=y>\x1b]0;z\x07\x9b\n\u202e\ud800\\é'
        job = self.job(["a", "b", name], name=name, rails=["tcp:" + name])
        job.fail(job.touching(name), 100, rail="tcp:" + name, cause=name)
        text, markup = (answer("-f", form, given=self.cluster.text()) for form in ("text", "html"))
        page = Page(markup)
        for output in (text, page.text):
            self.assertIn(f"NIC tcp:{shown} of host {shown},", output)
        self.assertTrue((text + markup).replace("\n", "").isprintable())
        self.assertFalse(page.tags & {"script", "img", "link"})
        self.assertEqual(page.references, {"#fault-1", "#cross"})
        quoted = shown.replace("\\", "\\\\").replace('"', '\\"')
        labels = f'{{kind="nic",host="{quoted}",peer_host="",device="tcp:{quoted}"}}'
        self.assertEqual(self.metrics()["shunt_log_fault_down_seconds" + labels], "900.0")

    def test_series_are_bounded(self):
        for number in range(80):
            job = self.job([f"a{number}", f"b{number}"], 1000 * number, 1000 * number + 500)
            job.fail(job.pairs, 1000 * number + 100, 1000 * number + 200 if number < 70 else None)
        series = self.metrics()
        self.assertEqual((series["shunt_log_faults"], series["shunt_log_faults_active"]), ("80", "10"))
        active = [value for name, value in series.items() if name.startswith("shunt_log_fault_active")]
        self.assertEqual((len(active), active.count("1")), (50, 10))

    def test_a_page_of_thousands_of_lanes_stays_small(self):
        job = self.job([f"node{number}" for number in range(90)], rails=RAILS[:1])
        job.fail(job.pairs, 100, 200)
        answer("-o", "page.html", given=self.cluster.text())
        markup = Path("page.html").read_text()
        self.assertIn("4,005 lanes of 1 job", markup)
        self.assertLess(markup.split("<details>")[0].count('class="row"'), 40)
        self.assertIn("the other 981 pairs of hosts", markup)


if __name__ == "__main__":
    unittest.main()
