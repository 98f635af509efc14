package ytsidecar

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/flotilla-fleet/flotilla/internal/protocol/sidecar"
)

// The environment fails any of these tests if the token reaches the log or the probe.
func TestAnOddAnswerIsExplainedWithoutBeingQuoted(t *testing.T) {
	const record = `{"value": {"state": "online", "register_time": "2040-01-01T00:00:00.000000Z"}}`
	for cause, answer := range map[string]http.HandlerFunc{
		"follows no redirect": func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/"+token, http.StatusFound) },
		"502 Bad Gateway":     func(w http.ResponseWriter, _ *http.Request) { http.Error(w, token, http.StatusBadGateway) },
		"isn't a node's record": func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprint(w, strings.Repeat(" ", maxAnswerSize), record)
		},
		"is not online": func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"value": {"state": %q}}`, token) },
		"safe mode": func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Trailer", "X-YT-Error")
			fmt.Fprint(w, record)
			w.Header().Set("X-YT-Error", `{"code": 1, "inner_errors": [{"code": 906, "message": "`+token+`"}]}`)
		},
		"without a valid answer": func(w http.ResponseWriter, _ *http.Request) {
			if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
				_, _ = io.WriteString(conn, token+"\r\n\r\n")
				conn.Close()
			}
		},
	} {
		t.Run(cause, func(t *testing.T) {
			e := newEnv(t)
			e.serve(answer)
			e.startPod()
			e.awaitComplaint(sidecar.NotRegistered, cause)
		})
	}
}

func TestTheTokenIsReadForEachCall(t *testing.T) {
	e := newEnv(t)
	e.must(os.WriteFile(e.config.TokenFile, []byte(token+"\n"+token), 0o600))
	e.startPod()
	e.awaitComplaint(sidecar.NotRegistered, "characters that no token has")
	e.must(os.WriteFile(e.config.TokenFile, []byte(token), 0o600))
	e.until("the pod is ready", e.ready)
}

func TestAPrivateCertificateNeedsItsAuthority(t *testing.T) {
	e := newEnv(t)
	server := httptest.NewTLSServer(e.cluster)
	defer server.Close()
	e.config.URL = server.URL + "/"
	e.startPod()
	e.awaitComplaint(sidecar.NotRegistered, "caConfigMapName")

	e.config.CAFile = filepath.Join(t.TempDir(), "ca.crt")
	trust := func(certificate []byte) {
		e.must(os.WriteFile(e.config.CAFile, append([]byte("\ufeff"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})...), 0o600))
	}
	public, private, err := ed25519.GenerateKey(nil)
	e.must(err)
	earlier, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	e.must(err)
	trust(earlier)
	e.startSidecar()
	e.throughout(20, "the pod is unready", e.unready)
	trust(server.Certificate().Raw)
	e.until("the pod is ready", e.ready)
}
