package v1alpha1

import corev1 "k8s.io/api/core/v1"

// NativeTransport sets up TLS between YTsaurus servers.
//
// +kubebuilder:validation:XValidation:rule="has(self.tlsSecret) || (has(self.tlsInsecure) && self.tlsInsecure && !(has(self.tlsRequired) && self.tlsRequired))",fieldPath=".tlsSecret",reason=FieldValueRequired,message="needed unless TLS is both optional and insecure"
// +kubebuilder:validation:XValidation:rule="has(self.tlsClientSecret) || !(has(self.tlsRequired) && self.tlsRequired) || (has(self.tlsInsecure) && self.tlsInsecure)",fieldPath=".tlsClientSecret",reason=FieldValueRequired,message="needed for mutual TLS, which is tlsRequired without tlsInsecure"
type NativeTransport struct {
	// TLSSecret, of type kubernetes.io/tls, holds the certificate that the node serves.
	// +optional
	TLSSecret *NameReference `json:"tlsSecret,omitempty"`

	// TLSClientSecret, of type kubernetes.io/tls, holds the certificate that it connects with.
	// +optional
	TLSClientSecret *NameReference `json:"tlsClientSecret,omitempty"`

	// TLSRequired makes the node refuse connections that aren't encrypted.
	// +optional
	TLSRequired bool `json:"tlsRequired,omitempty"`

	// TLSInsecure leaves clients' certificates unchecked and, without tlsRequired, servers' too.
	// +optional
	TLSInsecure bool `json:"tlsInsecure,omitempty"`

	// TLSPeerAlternativeHostName is accepted in a peer's certificate in place of the peer's own name.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	TLSPeerAlternativeHostName string `json:"tlsPeerAlternativeHostName,omitempty"`
}

// CertificateSource is a ConfigMap or Secret that holds the certificates of authorities.
type CertificateSource struct {
	// Kind is ConfigMap when absent.
	// +optional
	// +kubebuilder:validation:Enum=ConfigMap;Secret
	Kind string `json:"kind,omitempty"`

	NameReference `json:",inline"`

	// Key is the entry to use as the main file. Without it or items, every entry is a file.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`

	// Items map entries to files, in place of key.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Items []corev1.KeyToPath `json:"items,omitempty"`
}
