package yson

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// The errors for a tree or a text that exceeds the limits.
var (
	ErrTooLarge = fmt.Errorf("longer than %d bytes", MaxSize)
	ErrTooDeep  = fmt.Errorf("nested more than %d deep", MaxDepth)
)

// Format writes v as indented text that is valid UTF-8, and that Parse reads back as v. Equal
// trees give equal texts.
func Format(v Value) (string, error) {
	var w writer
	if err := w.value(v, 0); err != nil {
		return "", err
	}
	w.WriteByte('\n')
	if w.Len() > MaxSize {
		return "", ErrTooLarge
	}
	return w.String(), nil
}

type writer struct{ strings.Builder }

func (w *writer) value(v Value, depth int) error {
	switch v := v.(type) {
	case Map:
		return w.pairs("{", v, "}", depth)
	case List:
		return w.block("[", len(v), "]", depth, func(i int) error { return w.value(v[i], depth+1) })
	case Attributed:
		if _, twice := v.Value.(Attributed); twice {
			return errors.New("a value has two blocks of attributes")
		}
		if err := w.pairs("<", v.Attributes, "> ", depth); err != nil {
			return err
		}
		return w.value(v.Value, depth)
	case String:
		w.quote(string(v))
	case Int:
		fmt.Fprintf(w, "%d", v)
	case Uint:
		fmt.Fprintf(w, "%du", v)
	case Double:
		w.WriteString(formatDouble(float64(v)))
	case Bool:
		fmt.Fprintf(w, "%%%t", v)
	case Entity:
		w.WriteByte('#')
	default:
		return fmt.Errorf("%T is not a YSON value", v)
	}
	return nil
}

func (w *writer) pairs(opening string, m Map, closing string, depth int) error {
	keys := slices.Sorted(maps.Keys(m))
	return w.block(opening, len(keys), closing, depth, func(i int) error {
		if key := keys[i]; key != "" && wordLength(key) == len(key) {
			w.WriteString(key)
		} else {
			w.quote(key)
		}
		w.WriteString(" = ")
		return w.value(m[keys[i]], depth+1)
	})
}

func (w *writer) block(opening string, items int, closing string, depth int, item func(int) error) error {
	if depth == MaxDepth {
		return ErrTooDeep
	}
	w.WriteString(opening)
	for i := range items {
		// Indentation can make the output a hundred times longer than the input.
		if w.Len() > MaxSize {
			return ErrTooLarge
		}
		w.newline(depth + 1)
		if err := item(i); err != nil {
			return err
		}
		w.WriteByte(';')
	}
	if items > 0 {
		w.newline(depth)
	}
	w.WriteString(closing)
	return nil
}

func (w *writer) newline(depth int) {
	w.WriteByte('\n')
	for range depth {
		w.WriteString("  ")
	}
}

func (w *writer) quote(s string) {
	w.WriteByte('"')
	for s != "" {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == '"' || r == '\\':
			w.WriteByte('\\')
			w.WriteRune(r)
		case r == '\n':
			w.WriteString(`\n`)
		case r != utf8.RuneError && unicode.IsPrint(r):
			w.WriteRune(r)
		default:
			// Unlike \x, an octal escape has a fixed length in every parser of C escapes.
			for i := range size {
				fmt.Fprintf(w, `\%03o`, s[i])
			}
		}
		s = s[size:]
	}
	w.WriteByte('"')
}

func formatDouble(f float64) string {
	switch {
	case math.IsNaN(f):
		return "%nan"
	case math.IsInf(f, 1):
		return "%inf"
	case math.IsInf(f, -1):
		return "%-inf"
	}
	text := strconv.FormatFloat(f, 'g', -1, 64)
	if !strings.ContainsAny(text, ".e") {
		text += ".0"
	}
	return text
}
