package main

import (
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// boundQuotaAmounts narrows a FleetQuota's quantities to those that are not negative and that Go parses at once.
// Kubernetes' own pattern lets "1e1.5" and "1e999999999" pass. No marker reaches the values of a map.
func boundQuotaAmounts(root *apiextensionsv1.JSONSchemaProps) {
	for part, field := range map[string]string{"spec": "hard", "status": "used"} {
		amount := root.Properties[part].Properties[field].AdditionalProperties.Schema
		amount.Pattern = `^[0-9]{1,19}(\.[0-9]{1,9})?([KMGTPE]i|[mkMGTPE])?$`
		amount.Minimum = new(0.0)
	}
}
