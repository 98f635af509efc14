replicas: 3
image: example.com/worker:1
concurrency: 2
token: not-a-real-token
