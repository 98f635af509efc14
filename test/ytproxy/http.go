package ytproxy

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/flotilla-fleet/flotilla/internal/kinds/execnodes/yson"
)

// YTsaurus' error codes.
const (
	codeGeneric            = 1
	codeInvalidCredentials = 111
	codeNoSuchPath         = 500
	codeDenied             = 901
	codeBanned             = 2100
)

type failure struct {
	Code       int               `json:"code"`
	Message    string            `json:"message"`
	Attributes map[string]string `json:"attributes"`
	Inner      []*failure        `json:"inner_errors,omitempty"`
}

func fail(code int, format string, args ...any) *failure {
	return &failure{Code: code, Message: fmt.Sprintf(format, args...), Attributes: map[string]string{}}
}

func (f *failure) because(inner *failure) *failure {
	f.Inner = append(f.Inner, inner)
	return f
}

func (f *failure) write(w http.ResponseWriter, status int) {
	body, _ := json.Marshal(f) // Strings and numbers always encode.
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-YT-Error", string(body))
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

// call is one authenticated command.
type call struct {
	user       string
	parameters yson.Map
	// input is the body of a PUT.
	input yson.Value
}

func (c call) text(name string) string {
	s, _ := c.parameters[name].(yson.String)
	return string(s)
}

// is reads a boolean, which is text in a query.
func (c call) is(name string) bool {
	return c.parameters[name] == yson.Bool(true) || c.text(name) == "true"
}

var commands = map[string]struct {
	method string
	run    func(*Cluster, call) (yson.Value, *failure)
}{
	"/api/v4/get":                {http.MethodGet, (*Cluster).get},
	"/api/v4/list":               {http.MethodGet, (*Cluster).list},
	"/api/v4/exists":             {http.MethodGet, (*Cluster).exists},
	"/api/v4/set":                {http.MethodPut, (*Cluster).set},
	"/api/v4/remove":             {http.MethodPost, (*Cluster).remove},
	"/api/v4/add_maintenance":    {http.MethodPost, (*Cluster).addMaintenance},
	"/api/v4/remove_maintenance": {http.MethodPost, (*Cluster).removeMaintenance},
}

// ServeHTTP serves version 4 of the proxy's API, in JSON and in text YSON.
func (c *Cluster) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call, malformed := readCall(r)
	defer c.lock()()
	command, known := commands[r.URL.Path]
	token, isOAuth := strings.CutPrefix(r.Header.Get("Authorization"), "OAuth ")
	call.user = c.options.Users[token]
	switch {
	case c.fault == Down:
		panic(http.ErrAbortHandler)
	case c.fault == Unavailable:
		w.Header().Set("Retry-After", "60")
		fail(codeBanned, "This proxy is banned").write(w, http.StatusServiceUnavailable)
	case !known:
		fail(codeGeneric, "Unknown command").write(w, http.StatusNotFound)
	case !isOAuth || call.user == "" || c.fault == TokensRevoked:
		// The hardest answer for a client: it quotes the token, and has the code of a missing path inside.
		fail(codeInvalidCredentials, "Authentication failed").because(fail(codeNoSuchPath, "No such token %s", token)).write(w, http.StatusUnauthorized)
	case r.Method != command.method:
		fail(codeGeneric, "The command needs the method %s", command.method).write(w, http.StatusMethodNotAllowed)
	case malformed != nil:
		fail(codeGeneric, "Malformed request: %v", malformed).write(w, http.StatusBadRequest)
	case c.fault == WritesDenied && r.Method != http.MethodGet:
		respond(w, r, nil, fail(codeDenied, "Access denied for user %q", call.user))
	default:
		answer, err := command.run(c, call)
		if c.fault == AnswersLost && r.Method != http.MethodGet {
			panic(http.ErrAbortHandler)
		}
		respond(w, r, answer, err)
	}
}

func respond(w http.ResponseWriter, r *http.Request, answer yson.Value, err *failure) {
	if err != nil {
		fail(codeGeneric, "Error executing the command").because(err).write(w, http.StatusBadRequest)
		return
	}
	body, encodeErr := encode(answer, cmp.Or(r.Header.Get("X-YT-Output-Format"), r.Header.Get("Accept")))
	if encodeErr != nil {
		fail(codeGeneric, "%v", encodeErr).write(w, http.StatusInternalServerError)
		return
	}
	_, _ = w.Write(body)
}

// readCall merges the parameters of the query, the header and a POST's body. A later source wins.
func readCall(r *http.Request) (call, error) {
	c := call{parameters: yson.Map{}}
	for name, values := range r.URL.Query() {
		c.parameters[name] = yson.String(values[0])
	}
	header, err := decode(r.Header.Get("X-YT-Parameters"), r.Header.Get("X-YT-Header-Format"))
	if err != nil {
		return c, err
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, yson.MaxSize))
	if err != nil {
		return c, err
	}
	if c.input, err = decode(string(body), cmp.Or(r.Header.Get("X-YT-Input-Format"), r.Header.Get("Content-Type"))); err != nil {
		return c, err
	}
	inHeader, _ := header.(yson.Map)
	maps.Copy(c.parameters, inHeader)
	if inBody, ok := c.input.(yson.Map); ok && r.Method == http.MethodPost {
		maps.Copy(c.parameters, inBody)
	}
	return c, nil
}
