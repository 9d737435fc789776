"""What passes between the gate and its measuring processes."""

#: Holds the path of the job's file, in a measuring process and in everything that it starts.
JOB_VARIABLE = "PYTEST_ROCPROF_JOB"
