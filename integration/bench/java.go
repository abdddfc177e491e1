package main

import (
	"bufio"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/pulsarseek/pulsarseek/internal/testing/testbroker"
)

//go:embed Bench.java
var javaSource []byte

// java is one JVM for the whole run, so that it stays warm. It times itself.
type java struct {
	dir     string
	process *exec.Cmd
	input   io.WriteCloser
	output  *bufio.Scanner
}

func startJava(ctx context.Context, url string) (_ *java, err error) {
	j := &java{}
	if j.dir, err = os.MkdirTemp("", "bench-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			_ = os.RemoveAll(j.dir)
		}
	}()
	file := filepath.Join(j.dir, "Bench.java")
	if err := os.WriteFile(file, javaSource, 0o600); err != nil {
		return nil, err
	}
	if j.process, err = testbroker.JavaCommand(ctx, file, url); err != nil {
		return nil, err
	}
	j.process.Stderr = os.Stderr
	if j.input, err = j.process.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := j.process.StdoutPipe()
	if err != nil {
		return nil, err
	}
	j.output = bufio.NewScanner(output)
	return j, j.process.Start()
}

func (j *java) close() {
	_ = j.input.Close()
	_ = j.process.Wait()
	_ = os.RemoveAll(j.dir)
}

func (j *java) ask(words ...any) (string, error) {
	if _, err := fmt.Fprintln(j.input, words...); err != nil {
		return "", err
	}
	for j.output.Scan() {
		if answer, ok := strings.CutPrefix(j.output.Text(), "= "); ok {
			return answer, nil
		}
	}
	return "", errors.New("the Java reader has stopped")
}

func (j *java) read(topic string, c cell) (p pass, err error) {
	answer, err := j.ask("read", topic, c.count, c.limit.Milliseconds())
	if err == nil {
		_, err = fmt.Sscan(answer, &p.messages, &p.bytes, &p.elapsed, &p.cpu)
	}
	return p, err
}

func (j *java) timed(words ...any) (elapsed time.Duration, err error) {
	answer, err := j.ask(words...)
	if err == nil {
		_, err = fmt.Sscan(answer, &elapsed)
	}
	return elapsed, err
}
