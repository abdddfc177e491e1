package testbroker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// watchdogScript is told the broker's current process ID, or an empty line while
// there is none. Its input ends when we do, however we die, and it then cleans up.
const watchdogScript = `trap '' INT TERM HUP
while read -r line; do pid=$line; done
if [ -n "$pid" ]; then kill -9 "$pid"; sleep 1; fi
rm -rf "$1"`

// A javaServer runs the standalone broker, or one node of a cluster, as a child process.
type javaServer struct {
	dir        string
	flags      []string
	watchdog   *exec.Cmd
	toWatchdog io.WriteCloser

	broker *exec.Cmd     // nil before the first start
	exited chan struct{} // closed once broker has ended
}

func newJavaServer(ctx context.Context, s *site) (server, error) {
	jars, err := Jars(ctx)
	if err != nil {
		return nil, err
	}
	loopback, err := loopbackName()
	if err != nil {
		return nil, err
	}
	if err := s.writeConf("listeningInterface=" + loopback); err != nil {
		return nil, err
	}
	flags := append(javaFlags(jars), "-Xms1g", "-Xmx2g", "-XX:MaxDirectMemorySize=2g", "-XX:+UseParallelGC",
		"-Dlog4j.configurationFile=log4j2.properties", "-Djava.io.tmpdir="+s.dir)
	if s.brief {
		flags = append(flags, "-Xms256m", "-XX:TieredStopAtLevel=1")
	}
	flags = append(flags, "org.apache.pulsar.PulsarStandaloneStarter", "--config", "standalone.conf",
		"--no-functions-worker", "--no-stream-storage", "--metadata-dir", "data/meta", "--bookkeeper-dir", "data/bk",
		"--bookkeeper-port", strconv.Itoa(s.bookiePort))
	return newProcess(s.dir, flags)
}

func loopbackName() (string, error) {
	interfaces, err := net.Interfaces()
	if err != nil {
		return "", err
	}
	loopback := slices.IndexFunc(interfaces, func(i net.Interface) bool { return i.Flags&net.FlagLoopback != 0 })
	if loopback < 0 {
		return "", errors.New("this machine has no loopback interface")
	}
	return interfaces[loopback].Name, nil
}

// newProcess starts only the watchdog, which takes over dir.
func newProcess(dir string, flags []string) (j *javaServer, err error) {
	if err := os.WriteFile(filepath.Join(dir, "log4j2.properties"), logProperties, 0o600); err != nil {
		return nil, err
	}
	j = &javaServer{dir: dir, flags: flags, watchdog: exec.Command("sh", "-c", watchdogScript, "watchdog", dir)}
	if j.toWatchdog, err = j.watchdog.StdinPipe(); err != nil {
		return nil, err
	}
	if err := j.watchdog.Start(); err != nil {
		return nil, fmt.Errorf("%w (Java needs sh beside it: %w)", ErrUnavailable, err)
	}
	return j, nil
}

func (j *javaServer) logPath() string { return filepath.Join(j.dir, "broker.log") }

func (j *javaServer) logTail() []byte {
	log, _ := os.ReadFile(j.logPath())
	return log[max(0, len(log)-4000):]
}

func (j *javaServer) start(context.Context) error {
	log, err := os.Create(j.logPath())
	if err != nil {
		return err
	}
	defer log.Close()
	broker := exec.Command("java", j.flags...)
	broker.Dir, broker.Stdout, broker.Stderr = j.dir, log, log
	if err := broker.Start(); err != nil {
		return err
	}
	_, err = fmt.Fprintln(j.toWatchdog, broker.Process.Pid)
	exited := make(chan struct{})
	j.broker, j.exited = broker, exited
	go func() {
		defer close(exited)
		_ = broker.Wait()
		_, _ = fmt.Fprintln(j.toWatchdog) // The ID may now be reused.
	}()
	return err
}

func (j *javaServer) stop(kill bool) error {
	if j.broker == nil {
		return nil
	}
	if !kill && j.broker.Process.Signal(syscall.SIGTERM) == nil {
		select {
		case <-j.exited:
		case <-time.After(stopTimeout):
		}
	}
	if err := j.broker.Process.Kill(); err != nil && !errors.Is(err, os.ErrProcessDone) {
		return err
	}
	<-j.exited
	return nil
}

func (j *javaServer) failure() error {
	select {
	case <-j.exited:
		return fmt.Errorf("the broker ended (%s); its log ends:\n%s", j.broker.ProcessState, j.logTail())
	default:
		return nil
	}
}

func (j *javaServer) remove() error {
	if j.watchdog.ProcessState != nil {
		return nil
	}
	return errors.Join(j.stop(true), j.toWatchdog.Close(), j.watchdog.Wait())
}
