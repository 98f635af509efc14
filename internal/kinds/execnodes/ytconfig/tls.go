package ytconfig

import (
	"net"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// A certificate is a PEM file. A job proxy can't see the pod's mounts, so the node passes it the
// contents in a variable.
type certificate struct{ path, variable string }

var (
	serverChain = certificate{path: ServerSecretDir + "/" + corev1.TLSCertKey}
	serverKey   = certificate{path: ServerSecretDir + "/" + corev1.TLSPrivateKeyKey}
	systemCA    = certificate{path: CARootDir + "/" + CARootFile}
	bundleCA    = certificate{CABundleDir + "/" + CABundleFile, "YT_SECURE_VAULT_YT_BUS_CA_BUNDLE"}
	clientChain = certificate{ClientSecretDir + "/" + corev1.TLSCertKey, "YT_SECURE_VAULT_YT_BUS_CLIENT_CERTIFICATE"}
	clientKey   = certificate{ClientSecretDir + "/" + corev1.TLSPrivateKeyKey, "YT_SECURE_VAULT_YT_BUS_CLIENT_PRIVATE_KEY"}
)

func (c certificate) file() yson.Map { return yson.Map{"file_name": yson.String(c.path)} }

func (c certificate) fileOrVariable() yson.Map {
	source := c.file()
	setString(source, "environment_variable", c.variable)
	return source
}

// RootBundleEnv points common TLS libraries at caRootBundle, if there is one.
func RootBundleEnv(f *fields) []corev1.EnvVar {
	if f.CARootBundle == nil {
		return nil
	}
	return []corev1.EnvVar{
		{Name: "SSL_CERT_FILE", Value: systemCA.path},
		{Name: "SSL_CERT_DIR", Value: CARootDir},
		{Name: "REQUESTS_CA_BUNDLE", Value: systemCA.path},
	}
}

func usesTLS(f *fields) bool { return f.NativeTransport != nil && f.NativeTransport.TLSSecret != nil }

func busServer(f *fields) yson.Map {
	t := f.NativeTransport
	server := bus(f, t.TLSRequired, t.TLSRequired && !t.TLSInsecure, certificate.file)
	server["cert_chain"], server["private_key"] = serverChain.file(), serverKey.file()
	return server
}

func busClient(f *fields, source func(certificate) yson.Map) yson.Map {
	t := f.NativeTransport
	secure := t.TLSRequired || !t.TLSInsecure
	client := bus(f, secure, secure, source)
	if t.TLSClientSecret != nil {
		client["cert_chain"], client["private_key"] = source(clientChain), source(clientKey)
	}
	return client
}

func bus(f *fields, encrypt, verify bool, source func(certificate) yson.Map) yson.Map {
	settings := yson.Map{"encryption_mode": yson.String("optional"), "verification_mode": yson.String("none")}
	if encrypt {
		settings["encryption_mode"] = yson.String("required")
	}
	if verify {
		settings["verification_mode"] = yson.String("full")
		settings["ca"] = source(systemCA)
		if f.CABundle != nil {
			settings["ca"] = source(bundleCA)
		}
		setString(settings, "peer_alternative_host_name", f.NativeTransport.TLSPeerAlternativeHostName)
	}
	return settings
}

// jobProxyTLS returns the keys of section job_proxy that carry certificates to jobs.
func jobProxyTLS(f *fields, connection yson.Map) yson.Map {
	proxy := yson.Map{}
	var variables yson.List
	for _, v := range RootBundleEnv(f) {
		variables = append(variables, yson.Map{"name": yson.String(v.Name), "value": yson.String(v.Value), "export": yson.Bool(true)})
	}
	// These aren't exported, so they stop at the proxy and never reach the user's code.
	pass := func(c certificate) {
		variables = append(variables, yson.Map{"name": yson.String(c.variable), "file_name": yson.String(c.path), "export": yson.Bool(false)})
	}
	if usesTLS(f) {
		if f.CABundle != nil {
			pass(bundleCA)
		}
		if f.NativeTransport.TLSClientSecret != nil {
			pass(clientChain)
			pass(clientKey)
		}
		loopback := "127.0.0.1"
		if f.UseIPv6 {
			loopback = "::1"
		}
		client := busClient(f, certificate.fileOrVariable)
		proxy["cluster_connection"] = yson.Merge(connection, yson.Map{"bus_client": client})
		proxy["supervisor_connection"] = yson.Merge(client, yson.Map{"address": yson.String(net.JoinHostPort(loopback, strconv.Itoa(RPCPort)))})
	}
	if len(variables) > 0 {
		proxy["environment_variables"] = variables
	}
	return proxy
}
