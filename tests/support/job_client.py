"""Asks a Beam job server about its jobs: `job_client.py ENDPOINT [cancel]` prints each one's state by its id."""

import json
import sys

import grpc
from apache_beam.portability.api import beam_job_api_pb2 as api
from apache_beam.portability.api import beam_job_api_pb2_grpc as services

server = services.JobServiceStub(grpc.insecure_channel(sys.argv[1]))
jobs = server.GetJobs(api.GetJobsRequest()).job_info
if "cancel" in sys.argv:
    for job in jobs:
        if job.state == api.JobState.RUNNING:
            server.Cancel(api.CancelJobRequest(job_id=job.job_id))
print(json.dumps({job.job_id: api.JobState.Enum.Name(job.state) for job in jobs}))
