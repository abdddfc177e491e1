// Package pooler knows the errors of a prepared statement behind a connection pooler.
// In transaction mode, PgBouncer gives each transaction whichever connection to
// PostgreSQL is free. A statement that was prepared on one is missing on the next.
package pooler

import (
	"errors"
	"fmt"
)

// PostgreSQL's codes.
const (
	statementExists  = "42P05"
	statementMissing = "26000"
)

// Broke reports whether err is such an error.
func Broke(err error) bool {
	var coded interface{ SQLState() string }
	if !errors.As(err, &coded) {
		return false
	}
	return coded.SQLState() == statementExists || coded.SQLState() == statementMissing
}

// Explain adds the remedy to such an error, and returns any other as it is.
func Explain(err error) error {
	if !Broke(err) {
		return err
	}
	return fmt.Errorf("%w: behind PgBouncer in transaction mode, add default_query_exec_mode=exec to pgx's URL, "+
		"or set PgBouncer's max_prepared_statements", err)
}
