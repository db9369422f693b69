package stream

// The parts of CUPTI's activity records that are read here. Each has had the
// same place since CUDA 11.8, as records only grow at the end. A constant named
// for a record's size is the length up to its last field that is read.

// CUpti_ActivityKind, at offset 0 of every record.
const (
	kindMemcpy              = 1
	kindMemset              = 2
	kindKernel              = 3
	kindDriver              = 4
	kindRuntime             = 5
	kindDevice              = 8
	kindConcurrentKernel    = 10
	kindMemcpy2             = 22
	kindExternalCorrelation = 39
	kindInternalLaunchAPI   = 48
	kindMemory2             = 49
	kindGraphTrace          = 51
)

// CUpti_ActivityKernel.
const (
	kernelRegistersPerThread  = 6
	kernelStart               = 16
	kernelEnd                 = 24
	kernelDeviceID            = 40
	kernelStreamID            = 48
	kernelGridX               = 52
	kernelGridY               = 56
	kernelGridZ               = 60
	kernelBlockX              = 64
	kernelBlockY              = 68
	kernelBlockZ              = 72
	kernelStaticSharedMemory  = 76
	kernelDynamicSharedMemory = 80
	kernelCorrelationID       = 92
	kernelGraphID             = 156
	kernelSize                = 160
)

// CUpti_ActivityMemcpy. CUpti_ActivityMemset has the same fields from bytes on,
// and CUpti_ActivityMemcpyPtoP up to the stream.
const (
	memcpyCopyKind      = 4
	memcpySrcKind       = 5
	memcpyDstKind       = 6
	memcpyBytes         = 8
	memcpyStart         = 16
	memcpyEnd           = 24
	memcpyDeviceID      = 32
	memcpyStreamID      = 40
	memcpyCorrelationID = 44
	memcpyGraphID       = 72
	memcpySize          = 76

	memcpy2CorrelationID = 60
	memcpy2GraphID       = 80
	memcpy2Size          = 84
)

// CUpti_ActivityGraphTrace.
const (
	graphCorrelationID = 4
	graphStart         = 8
	graphEnd           = 16
	graphDeviceID      = 24
	graphGraphID       = 28
	graphStreamID      = 36
	graphSize          = 40
)

// CUpti_ActivityAPI.
const (
	apiStart         = 8
	apiEnd           = 16
	apiThreadID      = 28
	apiCorrelationID = 32
	apiReturnValue   = 36
	apiSize          = 40
)

// CUpti_ActivityExternalCorrelation.
const (
	externalKind          = 4
	externalID            = 8
	externalCorrelationID = 16
	externalSize          = 20
)

// CUpti_ActivityMemory3 and later.
const (
	memoryOperationType = 4
	memoryKind          = 8
	memoryCorrelationID = 12
	memoryBytes         = 24
	memoryTimestamp     = 32
	memoryDeviceID      = 52
	memorySize          = 56
)

// CUpti_ActivityDevice.
const (
	deviceID            = 112
	deviceUUID          = 120
	deviceIsCudaVisible = 144
	deviceIsMigEnabled  = 145
	deviceMigUUID       = 160
	deviceSize          = 176
)

// Values of CUPTI's enumerations.
const (
	externalKindCustom2 = 5

	copyKindHtoD = 1
	copyKindDtoH = 2
	copyKindHtoA = 3
	copyKindAtoH = 4
	copyKindAtoA = 5
	copyKindAtoD = 6
	copyKindDtoA = 7
	copyKindDtoD = 8
	copyKindHtoH = 9
	copyKindPtoP = 10

	memoryKindPageable = 1
	memoryKindPinned   = 2

	memoryOperationAllocation = 1
	memoryOperationRelease    = 2
)
