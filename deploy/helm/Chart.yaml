apiVersion: v2
name: tallyworks
description: A team of model agents that turns tickets into tested pull requests, under a spending cap that holds
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
