//go:build !linux || !cgo

package cuda

import (
	"fmt"
	"time"
)

var errUnsupported = fmt.Errorf("%w: this program was not built for Linux with cgo", ErrNoDriver)

// driver.go and stream.go document these.
//
//revive:disable:exported

func describe(Result) string                            { return "" }
func Init() error                                       { return errUnsupported }
func DriverVersion() (int, error)                       { return 0, errUnsupported }
func Devices() ([]Device, error)                        { return nil, errUnsupported }
func (Device) RetainContext() (Context, error)          { return 0, errUnsupported }
func (Device) ReleaseContext() error                    { return errUnsupported }
func pushContext(Context) error                         { return errUnsupported }
func popContext() error                                 { return errUnsupported }
func CurrentContext() (Context, error)                  { return 0, errUnsupported }
func CurrentDevice() (int, error)                       { return 0, errUnsupported }
func Synchronize() error                                { return errUnsupported }
func LoadPTX(string) (Module, error)                    { return 0, errUnsupported }
func (Module) Unload() error                            { return errUnsupported }
func (Module) Function(string) (Function, error)        { return 0, errUnsupported }
func Alloc(int) (DevicePtr, error)                      { return 0, errUnsupported }
func (DevicePtr) Free() error                           { return errUnsupported }
func AllocHost(int) (HostMemory, error)                 { return nil, errUnsupported }
func (HostMemory) Free() error                          { return errUnsupported }
func NewStream() (Stream, error)                        { return 0, errUnsupported }
func (Stream) Destroy() error                           { return errUnsupported }
func (Stream) Context() (Context, error)                { return 0, errUnsupported }
func (Stream) Synchronize() error                       { return errUnsupported }
func (Stream) Launch(Function, Dim, Dim, ...any) error  { return errUnsupported }
func (Stream) CopyToDevice(DevicePtr, HostMemory) error { return errUnsupported }
func (Stream) CopyToHost(HostMemory, DevicePtr) error   { return errUnsupported }
func (Stream) Copy(DevicePtr, DevicePtr, int) error     { return errUnsupported }
func (Stream) Memset(DevicePtr, byte, int) error        { return errUnsupported }
func NewEvent() (Event, error)                          { return 0, errUnsupported }
func (Event) Destroy() error                            { return errUnsupported }
func (Stream) Record(Event) error                       { return errUnsupported }
func (Event) Done() (bool, error)                       { return false, errUnsupported }
func (Event) Synchronize() error                        { return errUnsupported }
func Elapsed(Event, Event) (time.Duration, error)       { return 0, errUnsupported }
func (Stream) Capturing() (bool, error)                 { return false, errUnsupported }
func exchangeCaptureMode(*CaptureMode) error            { return errUnsupported }
func beginCapture(Stream, CaptureMode) error            { return errUnsupported }
func endCapture(Stream, bool) (Graph, error)            { return 0, errUnsupported }
func (Stream) LaunchGraph(Graph) error                  { return errUnsupported }
func (Graph) Destroy() error                            { return errUnsupported }

func (Context) EnablePeerAccess() error { return errUnsupported }
func Memory() (int, int, error)         { return 0, 0, errUnsupported }

func (Stream) CopyPeer(DevicePtr, Context, DevicePtr, Context, int) error { return errUnsupported }
