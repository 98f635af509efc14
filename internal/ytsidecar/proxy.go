package ytsidecar

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"
)

const (
	callTimeout   = 5 * time.Second
	maxAnswerSize = 256 << 10
	nodesPath     = "//sys/cluster_nodes/"
	nodeComponent = "cluster_node"
)

// proxy calls YTsaurus' HTTP proxy. Its errors never quote an answer, which could repeat the token.
type proxy struct {
	url, tokenFile, caFile string
	client                 *http.Client
}

func newProxy(c Config) (*proxy, error) {
	p := &proxy{url: strings.TrimRight(c.URL, "/"), tokenFile: c.TokenFile, caFile: c.CAFile}
	return p, p.makeClient()
}

// makeClient reads the authority. After an error the earlier client stays.
func (p *proxy) makeClient() error {
	transport := &http.Transport{MaxResponseHeaderBytes: maxAnswerSize, IdleConnTimeout: time.Minute}
	if p.caFile != "" {
		certificates, err := readText(p.caFile)
		if err != nil {
			return err
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(certificates) {
			return fmt.Errorf("%s has no PEM certificate", p.caFile)
		}
	}
	p.client = &http.Client{
		Transport: transport, Timeout: callTimeout,
		// A redirect could take the token to another server.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return nil
}

// readText reads a file that an editor may have saved with a byte-order mark.
func readText(name string) ([]byte, error) {
	data, err := os.ReadFile(name)
	return bytes.TrimPrefix(data, []byte("\ufeff")), err
}

// parameters are those of all the commands.
type parameters struct {
	Path       string   `json:"path,omitempty"`
	Attributes []string `json:"attributes,omitempty"`
	Force      bool     `json:"force,omitempty"`
	Component  string   `json:"component,omitempty"`
	Address    string   `json:"address,omitempty"`
	Type       string   `json:"type,omitempty"`
	Comment    string   `json:"comment,omitempty"`
	IDs        []string `json:"ids,omitempty"`
	Mine       bool     `json:"mine,omitempty"`
}

func (p *proxy) getRecord(ctx context.Context, address string) (record, error) {
	body, err := p.call(ctx, http.MethodGet, "get", parameters{Path: nodesPath + address + "/@", Attributes: recordAttributes})
	if errors.Is(err, errNoSuchPath) {
		return record{}, nil
	} else if err != nil {
		return record{}, err
	}
	var answer struct {
		Value record `json:"value"`
	}
	if json.Unmarshal(body, &answer) != nil || !answer.Value.exists() {
		return record{}, fmt.Errorf("the answer of %s isn't a node's record", p.url)
	}
	return answer.Value, nil
}

func (p *proxy) addRequest(ctx context.Context, address, comment string) error {
	_, err := p.call(ctx, http.MethodPost, "add_maintenance", parameters{Component: nodeComponent, Address: address, Type: disableJobs, Comment: comment})
	return err
}

// removeRequests removes those of the requests that the token's user made.
func (p *proxy) removeRequests(ctx context.Context, address string, ids []string) error {
	_, err := p.call(ctx, http.MethodPost, "remove_maintenance", parameters{Component: nodeComponent, Address: address, IDs: ids, Mine: true})
	return err
}

func (p *proxy) removeRecord(ctx context.Context, address string) error {
	_, err := p.call(ctx, http.MethodPost, "remove", parameters{Path: nodesPath + address, Force: true})
	return err
}

func (p *proxy) call(ctx context.Context, method, command string, params parameters) ([]byte, error) {
	req, err := p.newRequest(ctx, method, command, params)
	if err != nil {
		return nil, err
	}
	response, err := p.client.Do(req)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		// The kubelet updates the file when the authority is rotated.
		if err := p.makeClient(); err != nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s can't be reached: %s", p.url, describeNetworkError(err))
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswerSize))
	if err != nil {
		return nil, fmt.Errorf("the answer of %s broke off: %s", p.url, describeNetworkError(err))
	}
	// An error that comes after the answer has begun is in a trailer.
	reported := cmp.Or(response.Header.Get("X-YT-Error"), response.Trailer.Get("X-YT-Error"))
	if response.StatusCode/100 != 2 || reported != "" {
		return nil, fmt.Errorf("%s answers %s with %w", p.url, command, refusal(response.StatusCode, cmp.Or(reported, string(body))))
	}
	return body, nil
}

func (p *proxy) newRequest(ctx context.Context, method, command string, params parameters) (*http.Request, error) {
	// The kubelet updates the file when the Secret changes.
	data, err := readText(p.tokenFile)
	if err != nil {
		return nil, err
	}
	token := string(bytes.TrimSpace(data))
	if token == "" || strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return nil, errors.New("the Secret's token is empty, or has characters that no token has")
	}
	encoded, err := json.Marshal(params)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, method, p.url+"/api/v4/"+command, http.NoBody)
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", "OAuth "+token)
	req.Header.Set("Accept", "application/json")
	req.Header.Set("X-YT-Header-Format", "json")
	req.Header.Set("X-YT-Parameters", string(encoded))
	return req, nil
}
