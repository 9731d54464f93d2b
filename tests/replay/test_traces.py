import gzip
import re

import pytest

from moorage.errors import InputError
from moorage.files.traces.reading import Dialect
from moorage.files.traces.trace import read_trace

GPU, GI = "nvidia.com/gpu", 1 << 30
PLAIN = "name,submit,duration,cpu\na,0,5400,1.5\nb,90,30,2\n"
SWF = "; MaxNodes: 2\n; MaxProcs: 8\n1 5 0 100 4 -1 -1 3 200 -1 1 1 1 -1 -1 -1 -1 -1\n"
POD = '{"at": 1, "apply": {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}}}\n'


@pytest.fixture
def read(trace):
    return lambda content, **dialect: read_trace(trace(content), Dialect(**dialect))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        gzip.compress(PLAIN.encode(), mtime=0),
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        "sep=;\nOur jobs;;;\n;;;\n Name ;SUBMIT;Duration;CPU\na;0;01:30:00;1,5\n;;;\nb;90;30s;2\n",
        ";name;submit;duration;cpu\n0;a;0;5400;1.5\n1;b;90;30;2\n",
        '"name","submit","duration","cpu"\n"b","90","30","2"\n"a","0","1h30m","1500m"',
        "name,submit,duration,cpu\nb,2025-01-31 9:01:30,30,2\na,2025-01-31T10:00:00+01:00,5400,1.5\n",
        "name;submit;duration;cpu\na;31.01.2025 23:59;5400;1.5\nb;01.02.2025 00:00:30;30;2\n",
    ],
)
def test_a_csv_is_the_same_however_it_is_written(read, content):
    jobs = [(job.name, job.at, job.duration, job.requests) for job in read(content)]
    assert jobs == [("a", 0, 5400, {"cpu": 1500}), ("b", 90, 30, {"cpu": 2000})]


def test_other_headers_dates_and_sizes(read):
    columns = {"submit": "when", "gpu": "Cards"}
    content = "when,duration,cards,cpu\n1/2/2025,5,20,6\n1/3/2025,5,4,6\n"
    jobs = read(content, columns=columns, date_format="%m/%d/%Y", split={GPU: 8})
    assert [(job.at, job.replicas, job.requests) for job in jobs] == [
        (0, 3, {"cpu": 2000, GPU: 7}),
        (86400, 1, {"cpu": 6000, GPU: 4}),
    ]


def test_sacct_may_count_gpus_by_type_and_nodes_in_thousands(read):
    rows = "0|10|1|gres/gpu:a100=4,gres/gpu:t4=1,gres/gpumem=9G\n0|10|1|gres/gpu:t4=2,gres/gpu=2\n0|10|1.50K|cpu=1536\n"
    jobs = [(job.replicas, job.requests) for job in read("Submit|Elapsed|NNodes|AllocTRES\n" + rows)]
    assert jobs == [(1, {GPU: 5}), (1, {GPU: 2}), (1536, {"cpu": 1000})]


def test_sacct_gives_totals_steps_and_jobs_that_never_ran(read):
    trace = read(
        "JobID|Account|Submit|Start|Elapsed|Timelimit|NNodes|AllocCPUS|ReqMem|AllocTRES|Priority\n"
        "7|bio|2025-01-01T00:00:00|2025-01-01T00:05:00|1-00:00:10|2-00:00:00|2|16|64G|cpu=16,gres/gpu=8,node=2|900\n"
        "7.batch|bio|2025-01-01T00:05:00|2025-01-01T00:05:00|1-00:00:10||1|8|||\n"
        "8|bio|2025-01-01T00:00:30|None|00:00:00|10:00|1|0|1G||5\n"
        "9_1|ml|2025-01-01T00:01:00|2025-01-01T00:05:00|05:30|UNLIMITED|1|4|2Gc|cpu=4|5\n"
    )
    assert [(j.name, j.namespace, j.at, j.duration, j.estimate, j.replicas, j.requests, j.priority) for j in trace] == [
        ("7", "bio", 0, 86410, 172800, 2, {"cpu": 8000, "memory": 32 * GI, GPU: 4}, None),
        ("9_1", "ml", 60, 330, None, 1, {"cpu": 4000, "memory": 8 * GI}, None),
    ]
    assert trace.warnings[-1].endswith("jobs that never started are left out: 1")


def test_sacct_in_columns_of_fixed_width(read):
    (job,) = read(
        "JobID                     Submit    Elapsed  AllocCPUS \n"
        "------------ ------------------- ---------- ---------- \n"
        "12           2025-01-01T00:00:00   00:01:00          4 \n"
        "12.extern    2025-01-01T00:00:00   00:01:00          4 \n"
    )
    assert (job.name, job.duration, job.requests) == ("12", 60, {"cpu": 4000})


def test_the_standard_workload_format(read):
    trace = read(SWF + "2 6 0 -1 4 -1 -1 4 9\n3 7 0 50 2 -1 -1 -1 -1\n")
    assert [(j.at, j.duration, j.estimate, j.requests["cpu"]) for j in trace] == [
        (5, 100, 200, 3000),
        (7, 50, 50, 2000),
    ]
    assert trace.notes.processors == 8 and "left out: 1" in trace.warnings[0] and "(1 of 2)" in trace.assumed[0]


def test_a_spreadsheets_day_numbers_get_a_warning(read):
    assert "day numbers" in read("submit,duration\n45670.375,1\n45671.5,1\n").warnings[0]
    assert not read("submit,duration\n45670,1\n45671,1\n").warnings


def test_rows_are_sorted_and_ties_keep_their_order(read):
    times = [5, 3, 9, 3, 20, 9, 21, 4]
    jobs = read("submit,duration\n" + "".join(f"{at},1\n" for at in times))
    assert [(job.at, job.line) for job in jobs] == sorted((at, line) for line, at in enumerate(times, 2))


def test_a_recording_that_was_cut_short_is_read_up_to_there(read):
    whole = '{"moorage_trace": 1}\n' + POD * 3
    for cut in range(2, len(POD)):
        trace = read(whole[:-cut])
        assert trace.length == 2 and "line 4 is cut short" in trace.warnings[0]
    trace = read(gzip.compress(whole.encode(), compresslevel=0)[:-30])
    assert trace.length == 2 and "cut short" in trace.warnings[0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (b"\x89PNG\r\n\x00\x00junk", "is not a line of text"),
        (b"\x1f\x8bjunk and more junk", "cannot be unpacked"),
        ("name,submit,duration\n", "has no jobs"),
        ("name,when,duration\na,1,1\n", "line 1: the header has no column submit"),
        (PLAIN + "c,soon,1,1\n", "line 4: submit: 'soon' is neither"),
        (PLAIN + "c,01/02/2024,1,1\n", "--date-format"),
        (PLAIN + "c,2024-01-02,1,1\n", "line 4: submit: '2024-01-02' is a date among seconds"),
        (PLAIN + "c,1,nan,1\n", "line 4: duration"),
        (PLAIN + "c,1,-5,1\n", "line 4: duration"),
        (PLAIN + "c,1,05:30,1\n", "line 4: duration"),
        (PLAIN + 'c,1,"1,500",1\n', "line 4: duration"),
        ("submit;duration\n0;1.500\n", "line 2: duration: '1.500' may have a separator of thousands"),
        ('submit,duration,name\n0,1,"a\n0,1,b\n0,1,c\n', "line 2: a quote is never closed"),
        (PLAIN + '"c\nd",1,soon,1', "line 4: duration"),
        ('{"at": 1, "apply": {}}\n', "line 1: `apply` must be a Kubernetes object"),
        (PLAIN + "c,1\n", "line 4: duration is empty"),
        (PLAIN + "c,1,1,1,5\n", "line 4: has 5 cells"),
        ("submit,duration,gpu\n1,1,0.5\n", "line 2: gpu: '0.5' must be a whole number"),
        ("submit,duration,memory\n1,1,16\n", "give it a unit"),
        ("submit,duration,replicas\n1,1,1e9\n", "line 2: replicas"),
        (SWF + "2 x 0 1 1 1 1 1 1\n", "line 4: column 2"),
        (SWF + "2 3\n", "line 4: has 2 columns"),
        ('{"moorage_trace": 2}\n' + POD, "line 1: the trace has version 2"),
        (POD + '{"at": 1, "app\n' + POD, "line 2: "),
        (POD + '{"at": 1}\n', "line 2: give either"),
        (POD + '{"at": 1, "delete": "p"}\n', "line 2: 'p' is not an owner"),
        (POD + '{"at": 1, "delete": "Pod/p", "duraton": 3}\n', "duraton"),
        (POD + '{"at": 1, "apply": {"kind": "Pod"}}\n', "line 2: Pod (object 1): metadata.name is missing"),
    ],
)
def test_bad_input_names_its_line(read, content, message):
    with pytest.raises(InputError, match=r"trace0: .*" + re.escape(message)):
        read(content)
