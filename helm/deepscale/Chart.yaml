apiVersion: v2
name: deepscale
description: Trains large models on Kubernetes, and keeps them training while nodes fail
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.29.0-0"
