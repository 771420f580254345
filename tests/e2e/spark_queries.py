"""The queries of docs/fleet.md in Spark, which is large, so only `./dev test spark` runs them."""

import json

import tools
from fleet import QUERIES, SPARK_VIEWS
from test_fleet import check_answers, make_fleet


def test_documented_queries_in_spark(project):
    fleet = make_fleet(project)
    prefix = tools.conda("spark", "pyspark=4.1.2", "openjdk=21")
    script = """
import json, sys
from pyspark.sql import SparkSession
session = SparkSession.builder.master("local[1]").config("spark.ui.enabled", False).getOrCreate()
for view in sys.argv[1].split(";")[:-1]:
    session.sql(view)
answers = [session.sql(query.strip().rstrip(";")).collect() for query in sys.argv[2:]]
print(json.dumps([[row.asDict() for row in rows] for rows in answers], default=float))
"""
    python = prefix / "bin" / "python"
    env = {"JAVA_HOME": str(prefix / "lib" / "jvm"), "SPARK_LOCAL_IP": "127.0.0.1"}
    env["PYSPARK_PYTHON"] = str(python)
    done = fleet.run(python, "-c", script, SPARK_VIEWS, *QUERIES, env=env, timeout=900)
    check_answers(*json.loads(done.stdout.splitlines()[-1]))
