package lists

// Page is a part of a list that is too long to show whole.
type Page[T any] struct {
	Items []T
	// Number counts from 1. First and Last are the positions of Items in the list, also from 1.
	Number, First, Last, Total int
}

// PageOf returns the page with that number, or the nearest one that exists.
func PageOf[T any](items []T, number, size int) Page[T] {
	number = max(1, min(number, (len(items)+size-1)/size))
	start, end := (number-1)*size, min(number*size, len(items))
	return Page[T]{Items: items[start:end], Number: number, First: start + 1, Last: end, Total: len(items)}
}

// Previous is the number of the previous page, or 0 if there is none.
func (p Page[T]) Previous() int { return p.Number - 1 }

// Next is the number of the next page, or 0 if there is none.
func (p Page[T]) Next() int {
	if p.Last == p.Total {
		return 0
	}
	return p.Number + 1
}

// Omitted counts the items on other pages.
func (p Page[T]) Omitted() int { return p.Total - len(p.Items) }
