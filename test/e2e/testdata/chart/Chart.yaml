apiVersion: v2
name: worker
version: 0.1.0
description: A job runner, with what such a chart usually ships.
