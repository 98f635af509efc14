package ytsidecar

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"syscall"
)

var errNoSuchPath = errors.New("code 500: no such path")

// codeMeanings explains the codes of YTsaurus that an administrator can act on.
var codeMeanings = []struct {
	code    int
	meaning string
}{
	{901, "the token's user lacks a permission on cluster nodes"},
	{904, "too many requests"},
	{906, "the cluster is in safe mode"},
	{616, "the masters are read-only"},
}

// errorTree is an error of YTsaurus. The useful code may be at any depth.
type errorTree struct {
	Code  int         `json:"code"`
	Inner []errorTree `json:"inner_errors"`
}

func (e errorTree) has(code int) bool {
	return e.Code == code || slices.ContainsFunc(e.Inner, func(inner errorTree) bool { return inner.has(code) })
}

// refusal explains a failed call in our own words.
func refusal(status int, reported string) error {
	var tree errorTree
	_ = json.Unmarshal([]byte(reported), &tree) // A load balancer's page has no code.
	switch {
	case status == http.StatusUnauthorized:
		return errors.New("401: it refuses the token")
	case status == http.StatusForbidden:
		return errors.New("403: the token's user may not use this proxy")
	case status == http.StatusServiceUnavailable:
		return errors.New("503: it is unavailable")
	case status/100 == 3:
		return fmt.Errorf("%d: the sidecar follows no redirect, so httpProxy.url must be the proxy's own", status)
	}
	for _, known := range codeMeanings {
		if tree.has(known.code) {
			return fmt.Errorf("code %d: %s", known.code, known.meaning)
		}
	}
	switch {
	case status == http.StatusBadRequest && tree.has(500):
		return errNoSuchPath
	case tree.Code != 0:
		return fmt.Errorf("%d and code %d", status, tree.Code)
	default:
		return fmt.Errorf("%d %s", status, http.StatusText(status))
	}
}

// describeNetworkError doesn't quote err. Go's errors can quote an answer, and their port numbers would
// make a new event of every failure.
func describeNetworkError(err error) string {
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "its name doesn't resolve"
	}
	if _, ok := errors.AsType[x509.HostnameError](err); ok {
		return "its certificate is for another name"
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "its certificate isn't trusted; check httpProxy.caConfigMapName"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno.Error()
	}
	if failed, ok := errors.AsType[net.Error](err); ok && failed.Timeout() {
		return "no answer within " + callTimeout.String()
	}
	return "the connection ended without a valid answer"
}
