package testport

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAPortIsNobodyElsesWhileItIsReservedOrServed(t *testing.T) {
	r, err := Reserve(1)
	require.NoError(t, err)
	defer r.Release()
	requireTaken := func(why string) {
		t.Helper()
		_, err := reserve(1, []int{r.Ports[0] - first})
		require.ErrorContains(t, err, "no 1 free ports", why)
	}
	requireTaken("its server has not started")

	server, err := net.Listen("tcp", Address(r.Ports[0]))
	require.NoError(t, err)
	require.NoError(t, server.Close())
	requireTaken("its server is stopped")

	server, err = net.Listen("tcp", Address(r.Ports[0]))
	require.NoError(t, err)
	defer server.Close()
	r.Release()
	requireTaken("a server without a reservation listens there")
}

func TestPortsAreDistinctAndNotGivenToOutgoingConnections(t *testing.T) {
	r, err := Reserve(50)
	require.NoError(t, err)
	defer r.Release()
	distinct := map[int]bool{}
	for _, port := range r.Ports {
		distinct[port] = true
		require.Less(t, port, 16000)
	}
	require.Len(t, distinct, 50)
}
