package v1alpha1

import corev1 "k8s.io/api/core/v1"

// NativeTransport configures TLS between YTsaurus servers.
//
// +kubebuilder:validation:XValidation:rule="has(self.tlsSecret) || (has(self.tlsInsecure) && self.tlsInsecure && !(has(self.tlsRequired) && self.tlsRequired))",fieldPath=".tlsSecret",reason=FieldValueRequired,message="needed unless TLS is both optional and insecure"
// +kubebuilder:validation:XValidation:rule="has(self.tlsClientSecret) || !(has(self.tlsRequired) && self.tlsRequired) || (has(self.tlsInsecure) && self.tlsInsecure)",fieldPath=".tlsClientSecret",reason=FieldValueRequired,message="needed for mutual TLS, which is tlsRequired without tlsInsecure"
type NativeTransport struct {
	// TLSSecret refers to a Secret of type kubernetes.io/tls with the node's
	// server certificate.
	// +optional
	TLSSecret *NameReference `json:"tlsSecret,omitempty"`

	// TLSClientSecret refers to a Secret of type kubernetes.io/tls with the node's
	// client certificate.
	// +optional
	TLSClientSecret *NameReference `json:"tlsClientSecret,omitempty"`

	// TLSRequired makes the node reject unencrypted connections.
	// +optional
	TLSRequired bool `json:"tlsRequired,omitempty"`

	// TLSInsecure turns off the verification of client certificates. If
	// tlsRequired is false, it also turns off the verification of server
	// certificates.
	// +optional
	TLSInsecure bool `json:"tlsInsecure,omitempty"`

	// TLSPeerAlternativeHostName is a host name to accept in a peer's certificate
	// instead of the peer's own name.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	TLSPeerAlternativeHostName string `json:"tlsPeerAlternativeHostName,omitempty"`
}

// CertificateSource refers to a ConfigMap or Secret that contains CA
// certificates.
type CertificateSource struct {
	// Kind is the kind of the object: ConfigMap or Secret. Defaults to ConfigMap.
	// +optional
	// +kubebuilder:validation:Enum=ConfigMap;Secret
	Kind string `json:"kind,omitempty"`

	NameReference `json:",inline"`

	// Key is the key in the object to mount as the main certificate file. If
	// neither key nor items is set, every key is mounted as a file.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	Key string `json:"key,omitempty"`

	// Items maps keys in the object to file paths. Use it instead of key.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=256
	Items []corev1.KeyToPath `json:"items,omitempty"`
}
