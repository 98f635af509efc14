package controlplane

import (
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/util/keyutil"
)

// Backdate returns one of this cluster's tokens as if it had been issued that much earlier. No API
// server grants one for under ten minutes, which is too long for a test to wait.
func (c *Cluster) Backdate(token string, by time.Duration) (string, error) {
	encoding, parts := base64.RawURLEncoding, strings.Split(token, ".")
	if len(parts) != 3 {
		return "", errors.New("that is no service account's token")
	}
	payload, err := encoding.DecodeString(parts[1])
	if err != nil {
		return "", err
	}
	var claims map[string]any
	if err := json.Unmarshal(payload, &claims); err != nil {
		return "", err
	}
	for _, name := range []string{"iat", "nbf", "exp"} {
		seconds, _ := claims[name].(float64)
		claims[name] = int64(seconds - by.Seconds())
	}
	if payload, err = json.Marshal(claims); err != nil {
		return "", err
	}
	content := parts[0] + "." + encoding.EncodeToString(payload)
	signature, err := c.signToken(content)
	return content + "." + encoding.EncodeToString(signature), err
}

// signToken makes an ES256 signature: its two numbers, 32 bytes each.
func (c *Cluster) signToken(content string) ([]byte, error) {
	pem, err := os.ReadFile(c.file(tokenKey))
	if err != nil {
		return nil, err
	}
	parsed, err := keyutil.ParsePrivateKeyPEM(pem)
	key, ok := parsed.(*ecdsa.PrivateKey)
	if !ok {
		return nil, errors.Join(err, errors.New("the cluster has no ECDSA key for tokens"))
	}
	digest := sha256.Sum256([]byte(content))
	r, s, err := ecdsa.Sign(rand.Reader, key, digest[:])
	if err != nil {
		return nil, err
	}
	return append(r.FillBytes(make([]byte, 32)), s.FillBytes(make([]byte, 32))...), nil
}
