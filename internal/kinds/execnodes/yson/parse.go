package yson

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	digits     = "0123456789"
	wordStart  = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"
	wordRest   = wordStart + digits + ".-"
	whitespace = " \t\n\r\v\f"
)

var literals = map[string]Value{
	"%true": Bool(true), "%false": Bool(false), "%nan": Double(math.NaN()),
	"%inf": Double(math.Inf(1)), "%+inf": Double(math.Inf(1)), "%-inf": Double(math.Inf(-1)),
}

// Parse reads a text that contains one value. It refuses binary YSON and duplicate keys.
// An error gives a line and a column but quotes at most one character, because a config may contain a token.
func Parse(text string) (Value, error) {
	if len(text) > MaxSize {
		return nil, ErrTooLarge
	}
	p := parser{rest: text}
	v, err := p.value(0)
	if p.skipSpace(); err == nil && p.rest != "" {
		err = p.expected("the end of the text")
	}
	if err != nil {
		read := text[:len(text)-len(p.rest)]
		line := read[strings.LastIndexByte(read, '\n')+1:]
		return nil, fmt.Errorf("line %d, column %d: %w", strings.Count(read, "\n")+1, utf8.RuneCountInString(line)+1, err)
	}
	return v, nil
}

// parser consumes rest. After an error, rest starts at the invalid text.
type parser struct{ rest string }

func (p *parser) value(depth int) (Value, error) {
	if !p.accept("<") {
		return p.plainValue(depth)
	}
	attributes, err := p.pairs(">", depth)
	if err != nil {
		return nil, err
	}
	v, err := p.plainValue(depth)
	return Attributed{Attributes: attributes, Value: v}, err
}

func (p *parser) plainValue(depth int) (Value, error) {
	switch {
	case p.accept("{"):
		return p.pairs("}", depth)
	case p.accept("["):
		list := List{}
		err := p.block("]", depth, func() error {
			item, err := p.value(depth + 1)
			list = append(list, item)
			return err
		})
		return list, err
	case p.accept("#"):
		return Entity{}, nil
	case p.at("%+-" + digits):
		return p.scalar()
	}
	s, err := p.text("a value")
	return String(s), err
}

func (p *parser) pairs(closing string, depth int) (Map, error) {
	m := Map{}
	err := p.block(closing, depth, func() error {
		atKey := p.rest
		key, err := p.text("a key")
		if err != nil {
			return err
		}
		if _, seen := m[key]; seen {
			p.rest = atKey
			return errors.New("the map already has this key")
		}
		if !p.accept("=") {
			return p.expected(`"="`)
		}
		m[key], err = p.value(depth + 1)
		return err
	})
	return m, err
}

// block reads items up to the closing bracket. The last item needs no semicolon.
func (p *parser) block(closing string, depth int, item func() error) error {
	if depth == MaxDepth {
		return ErrTooDeep
	}
	for !p.accept(closing) {
		if err := item(); err != nil {
			return err
		}
		if !p.accept(";") && !p.at(closing) {
			return p.expected(fmt.Sprintf(`";" or %q`, closing))
		}
	}
	return nil
}

// scalar reads a number, or a literal that starts with %.
func (p *parser) scalar() (Value, error) {
	token := p.rest[:1+span(p.rest[1:], wordRest+"+")]
	v, err := parseScalar(token)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return nil, errors.New("the number is out of range")
	case err != nil:
		return nil, errors.New("expected a number, %true or %false; a string like this needs quotes")
	}
	p.rest = p.rest[len(token):]
	return v, nil
}

func parseScalar(token string) (Value, error) {
	if v, ok := literals[token]; ok {
		return v, nil
	}
	if number, unsigned := strings.CutSuffix(token, "u"); unsigned {
		u, err := strconv.ParseUint(strings.TrimPrefix(number, "+"), 10, 64)
		return Uint(u), err
	}
	// Go would also read hex, underscores and "inf".
	if span(token, digits+"+-.eE") < len(token) {
		return nil, strconv.ErrSyntax
	}
	if strings.ContainsAny(token, ".eE") {
		f, err := strconv.ParseFloat(token, 64)
		return Double(f), err
	}
	i, err := strconv.ParseInt(token, 10, 64)
	return Int(i), err
}

// text reads a string, with or without quotes.
func (p *parser) text(role string) (string, error) {
	if n := wordLength(p.rest); n > 0 {
		word := p.rest[:n]
		p.rest = p.rest[n:]
		return word, nil
	}
	atQuote := p.rest
	if !p.accept(`"`) {
		return "", p.expected(role)
	}
	var s []byte
	for {
		n := strings.IndexAny(p.rest, `"\`)
		if n < 0 {
			p.rest = atQuote
			return "", errors.New("the string has no closing quote")
		}
		s, p.rest = append(s, p.rest[:n]...), p.rest[n:]
		if p.accept(`"`) {
			return string(s), nil
		}
		decoded, length := unescape(p.rest[1:])
		if length == 0 {
			return "", errors.New(`unknown escape; a backslash is written \\`)
		}
		s, p.rest = append(s, decoded...), p.rest[1+length:]
	}
}

// unescape decodes the C escape at the start of s, which is the text after a backslash. The length is 0 for an invalid escape.
func unescape(s string) (decoded string, length int) {
	const letters, meanings = `abfnrtv\"'?/`, "\a\b\f\n\r\t\v\\\"'?/"
	if s == "" {
		return "", 0
	}
	if i := strings.IndexByte(letters, s[0]); i >= 0 {
		return meanings[i : i+1], 1
	}
	base := 8
	number := s[:span(s[:min(len(s), 3)], "01234567")]
	length = len(number)
	switch s[0] {
	case 'x':
		number = s[1 : 1+span(s[1:min(len(s), 3)], digits+"abcdefABCDEF")]
		base, length = 16, 1+len(number)
	case 'u', 'U':
		escape := `\` + s[:min(len(s), 9)]
		r, _, tail, err := strconv.UnquoteChar(escape, '"')
		if err != nil {
			return "", 0
		}
		return string(r), len(escape) - len(tail) - 1
	}
	b, err := strconv.ParseUint(number, base, 8)
	if err != nil {
		return "", 0
	}
	return string([]byte{byte(b)}), length
}

func (p *parser) skipSpace() { p.rest = p.rest[span(p.rest, whitespace):] }

// accept skips white space, and then token if that is next.
func (p *parser) accept(token string) (found bool) {
	p.skipSpace()
	p.rest, found = strings.CutPrefix(p.rest, token)
	return found
}

func (p *parser) at(set string) bool {
	return p.rest != "" && strings.IndexByte(set, p.rest[0]) >= 0
}

func (p *parser) expected(what string) error {
	if p.rest == "" {
		return fmt.Errorf("expected %s, found the end of the text", what)
	}
	_, size := utf8.DecodeRuneInString(p.rest)
	return fmt.Errorf("expected %s, found %q", what, p.rest[:size])
}

// wordLength returns the length of the unquoted string at the start of s.
func wordLength(s string) int {
	if s == "" || strings.IndexByte(wordStart, s[0]) < 0 {
		return 0
	}
	return span(s, wordRest)
}

// span counts the bytes at the start of s that are in set.
func span(s, set string) int { return len(s) - len(strings.TrimLeft(s, set)) }
