// With runs a command beside one real broker, which PULSAR_URL and PULSAR_ADMIN_URL
// name, so that test binaries need not start one each:
//
//	go run ./internal/testing/testbroker/with go test -race ./...
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "with:", err)
		os.Exit(1)
	}
}

func run(command []string) error {
	if len(command) == 0 {
		return errors.New("give a command to run, such as: go test ./integration")
	}
	b, err := testbroker.Start(context.Background(), testbroker.Config{Brief: true})
	if err != nil {
		return err
	}
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Env = append(os.Environ(), "PULSAR_URL="+b.URL, "PULSAR_ADMIN_URL="+b.AdminURL)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return errors.Join(cmd.Run(), b.Close())
}
