// Package hidden gives a public struct a field that only this module's packages can reach.
package hidden

// A Field is embedded under an unexported alias.
type Field[T any] struct{ value T }

func (f *Field[T]) field() *T { return &f.value }

// In returns the value of the Field that holder embeds.
func In[T any](holder interface{ field() *T }) *T { return holder.field() }
