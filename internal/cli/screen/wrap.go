package screen

import (
	"slices"
	"strings"
)

// Paragraph wraps text to the screen, indenting all lines but the first.
func (s Screen) Paragraph(text Line) []Line {
	return s.hang(nil, spaces(2), text)
}

// hang wraps text, with first before its first line and rest before the others.
func (s Screen) hang(first, rest, text Line) []Line {
	var lines []Line
	line, empty := slices.Clone(first), true
	breakLine := func() {
		lines = append(lines, line)
		line, empty = slices.Clone(rest), true
	}
	for _, word := range words(text) {
		visible := Plain.Text(word.String()).Width()
		if !empty && line.Width()+visible > s.Width {
			breakLine()
		}
		if line.Width()+visible <= s.Width {
			line, empty = append(line, word...), false
			continue
		}
		// A word wider than the screen, such as an image with its digest.
		for _, part := range word {
			for _, r := range part.text {
				if !empty && r != ' ' && line.Width()+columnsOf(r) > s.Width {
					breakLine()
				}
				line, empty = append(line, span{text: string(r), style: part.style}), false
			}
		}
	}
	return append(lines, line)
}

// words splits text. Each word keeps the spaces after it.
func words(text Line) []Line {
	var all []Line
	ended := true
	for _, s := range text {
		for piece := range strings.SplitAfterSeq(s.text, " ") {
			if piece == "" {
				continue
			}
			if len(all) == 0 || (ended && piece != " ") {
				all = append(all, nil)
			}
			all[len(all)-1] = append(all[len(all)-1], span{text: piece, style: s.style})
			ended = strings.HasSuffix(piece, " ")
		}
	}
	return all
}

// Node is an entry of a tree.
type Node struct {
	Label    Line
	Children []Node
}

// Tree draws nodes as the children of whatever line comes before.
func (s Screen) Tree(nodes []Node) []Line { return s.branches("", nodes) }

func (s Screen) branches(indent string, nodes []Node) []Line {
	var lines []Line
	for i, node := range nodes {
		twig, trunk := "├─ ", "│  "
		if i == len(nodes)-1 {
			twig, trunk = "└─ ", "   "
		}
		lines = append(lines, s.hang(Faint.Text(indent+twig), Faint.Text(indent+trunk), node.Label)...)
		lines = append(lines, s.branches(indent+trunk, node.Children)...)
	}
	return lines
}
