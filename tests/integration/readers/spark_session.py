"""Runs on Spark's own Python. It takes its settings and then statements, pickled, on stdin."""

import os
import pickle
import sys
from contextlib import suppress

from pyspark.sql import SparkSession


def main():
    # Java inherits the standard output, and prints there.
    answers = os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(2, 1)
    spark = SparkSession.builder.config(map=pickle.load(sys.stdin.buffer)).getOrCreate()
    with spark, suppress(EOFError):
        while True:
            sql = pickle.load(sys.stdin.buffer)
            try:
                answer = [row.asDict(recursive=True) for row in spark.sql(sql).collect()]
            except Exception as error:
                answer = str(error)
            pickle.dump(answer, answers)


if __name__ == "__main__":
    main()
