// Package podquery has what the plugin and the agent must agree on to answer a PodQuery: the content of an
// answer, its encryption, and the cursor that follows a log. It is pure.
package podquery

import (
	"bytes"
	"crypto/ecdh"
	"crypto/hpke"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-fleet/flotilla/api/v1alpha1"
	"github.com/flotilla-fleet/flotilla/internal/protocol/text"
)

const (
	// MaxAnswer is the most bytes that an answer has, before encryption.
	MaxAnswer = 256 << 10
	// MaxLog leaves room in an answer for the fields beside the log.
	MaxLog = MaxAnswer - 8<<10
	// MaxOpen is how many queries a namespace may have open at once.
	MaxOpen = 32
	// MaxWait is the longest LogSelection.WaitSeconds.
	MaxWait = 15 * time.Second
	// Timeout is how long the hub waits for an agent's answer.
	Timeout = 2 * MaxWait
)

// Answer is what an agent sends. It has the fields of the query's type.
type Answer struct {
	// Cut is true if there was more than an answer can hold.
	Cut    bool    `json:"cut,omitempty"`
	Pods   []Pod   `json:"pods,omitempty"`
	Events []Event `json:"events,omitempty"`
	Log    Log     `json:"log,omitzero"`
}

// Pod is one of a workload's pods.
type Pod struct {
	v1alpha1.PodSummary `json:",inline"`

	Created metav1.Time `json:"created"`
}

// Event is a Kubernetes event about a workload's object or pod.
type Event struct {
	// Object is as kubectl prints it: "pod/ci-0".
	Object   string      `json:"object"`
	Type     string      `json:"type"`
	Reason   string      `json:"reason"`
	Message  string      `json:"message"`
	Count    int32       `json:"count"`
	LastSeen metav1.Time `json:"lastSeen"`
}

// Log is a part of one container's log.
type Log struct {
	Pod       string `json:"pod"`
	Container string `json:"container"`
	// Containers names the pod's containers.
	Containers []string `json:"containers,omitempty"`
	// Why says what is wrong with a pod that the agent picked, if anything.
	Why string `json:"why,omitempty"`
	// Cursor selects the lines after these, as a LogSelection's After.
	Cursor string `json:"cursor"`
	// Ended is true if this run of the container has no more lines.
	Ended bool `json:"ended,omitempty"`
	// Gap is true if the kubelet no longer has the line that the cursor named, so that lines may be missing.
	Gap bool `json:"gap,omitempty"`
	// LongLineCut is true if a line was longer than MaxLog, and has lost its end.
	LongLineCut bool `json:"longLineCut,omitempty"`
	// Lines each have a timestamp, a space, the text and a newline. They follow the JSON unencoded.
	Lines []byte `json:"-"`
}

// FailureError is a query that got no answer.
type FailureError struct{ Reason, Message string }

// Failf returns a *FailureError. Its message isn't encrypted, so it must not quote a log.
func Failf(reason, format string, args ...any) *FailureError {
	return &FailureError{Reason: reason, Message: text.Line(fmt.Sprintf(format, args...), v1alpha1.MaxMessageLength)}
}

func (f *FailureError) Error() string { return f.Reason + ": " + f.Message }

// Status is the status of a query that has failed.
func (f *FailureError) Status() v1alpha1.PodQueryStatus {
	return v1alpha1.PodQueryStatus{Reason: f.Reason, Message: f.Message}
}

var (
	kem  = hpke.DHKEM(ecdh.X25519())
	info = []byte("flotilla.dev/PodQuery")
)

// NewKey returns a key for one query, and its spec.publicKey.
func NewKey() (_ hpke.PrivateKey, public string, err error) {
	key, err := kem.GenerateKey()
	if err != nil {
		return nil, "", err
	}
	return key, base64.StdEncoding.EncodeToString(key.PublicKey().Bytes()), nil
}

// Seal encrypts an answer to a query's key. It first drops pods or events from the end until the answer fits.
func Seal(publicKey string, a Answer) (string, error) {
	// A key that isn't base64 comes out too short.
	raw, _ := base64.StdEncoding.DecodeString(publicKey)
	key, err := kem.NewPublicKey(raw)
	if err != nil {
		return "", Failf(v1alpha1.QueryInvalid, "spec.publicKey is no X25519 key.")
	}
	for {
		plain, err := json.Marshal(a)
		if err != nil {
			return "", err
		}
		if plain = append(append(plain, '\n'), a.Log.Lines...); len(plain) <= MaxAnswer {
			sealed, err := hpke.Seal(key, hpke.HKDFSHA256(), hpke.AES256GCM(), info, plain)
			return base64.StdEncoding.EncodeToString(sealed), err
		}
		if len(a.Pods)+len(a.Events) == 0 {
			return "", errors.New("the answer is too large")
		}
		a.Cut, a.Pods, a.Events = true, a.Pods[:len(a.Pods)*9/10], a.Events[:len(a.Events)*9/10]
	}
}

// Open decrypts an answer.
func Open(key hpke.PrivateKey, encoded string) (a Answer, err error) {
	// An answer that isn't base64 doesn't decrypt.
	sealed, _ := base64.StdEncoding.DecodeString(encoded)
	plain, err := hpke.Open(key, hpke.HKDFSHA256(), hpke.AES256GCM(), info, sealed)
	if err != nil {
		return a, fmt.Errorf("decrypting the answer: %w", err)
	}
	fields, lines, _ := bytes.Cut(plain, []byte("\n"))
	if err := json.Unmarshal(fields, &a); err != nil {
		return Answer{}, fmt.Errorf("decoding the answer: %w", err)
	}
	a.Log.Lines = lines
	return a, nil
}
