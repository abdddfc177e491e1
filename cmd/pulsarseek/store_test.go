package main

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestUnescapedPasswordIsNotTakenForAHostOrADatabase(t *testing.T) {
	for _, password := range []string{"12/secret", "12?secret", "12#secret", "a@secret", "a%secret"} {
		_, err := (&storeFlags{location: "postgres://app:" + password + "@db.example/shop"}).open()
		require.ErrorContains(t, err, "percent-encode", password)
		require.NotContains(t, err.Error(), "secret")
	}
	st, err := (&storeFlags{location: "postgresql://app:a%40secret@db.example:5432/shop?application_name=a@b"}).open()
	require.NoError(t, err)
	defer st.close()
	require.Equal(t, "postgres://db.example:5432/shop", st.label)
}
