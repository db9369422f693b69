-- Two processes, 10 and 20, that use the same correlation ids and each see another
-- GPU as device 0. A global id is 1 << 48 | pid << 24 | thread.
CREATE TABLE StringIds (id INTEGER PRIMARY KEY, value TEXT);
INSERT INTO StringIds VALUES (1, 'cudaGraphLaunch_v10000'), (2, 'cuGraphLaunch'), (3, 'void add<float>(float*)'),
  (4, 'add'), (5, 'registered'), (6, 'cudaMalloc_v3020'), (7, 'PRIVATE-CANARY'), (8, 'cudaMemcpyAsync_ptsz_v7000');

CREATE TABLE TARGET_INFO_SESSION_START_TIME (utcEpochNs INTEGER);
INSERT INTO TARGET_INFO_SESSION_START_TIME VALUES (1700000000000000000);

CREATE TABLE TARGET_INFO_SYSTEM_ENV (name TEXT, value TEXT);
INSERT INTO TARGET_INFO_SYSTEM_ENV VALUES ('DeviceEnvironment', 'TOKEN=PRIVATE-CANARY');

CREATE TABLE TARGET_INFO_GPU (id INTEGER, name TEXT, uuid TEXT, cuDevice INTEGER);
INSERT INTO TARGET_INFO_GPU VALUES (0, 'First', '11111111-1111-1111-1111-111111111111', 0),
  (1, 'Second', '22222222-2222-2222-2222-222222222222', 1), (2, 'Display', '00000000-0000-0000-0000-000000000000', 0);

CREATE TABLE TARGET_INFO_CUDA_DEVICE (gpuId INTEGER, cudaId INTEGER, pid INTEGER);
INSERT INTO TARGET_INFO_CUDA_DEVICE VALUES (0, 0, 10), (1, 0, 20);

CREATE TABLE CUPTI_ACTIVITY_KIND_RUNTIME (start, end, globalTid, correlationId, nameId, returnValue);
INSERT INTO CUPTI_ACTIVITY_KIND_RUNTIME VALUES
  (22, 28, 1 << 48 | 10 << 24 | 11, 1, 2, 0), (20, 30, 1 << 48 | 10 << 24 | 11, 1, 1, 0),
  (40, 45, 1 << 48 | 10 << 24 | 12, 2, 6, 0), (50, 55, 1 << 48 | 10 << 24 | 12, 3, 8, 0),
  (20, 30, 1 << 48 | 20 << 24 | 21, 1, 1, 0), (35, 36, 1 << 48 | 20 << 24 | 21, 2, 6, 2);

CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL (start, end, deviceId, streamId, correlationId, globalPid, demangledName, shortName,
  registersPerThread, gridX, gridY, gridZ, blockX, blockY, blockZ, staticSharedMemory, dynamicSharedMemory, graphId);
INSERT INTO CUPTI_ACTIVITY_KIND_KERNEL VALUES
  (100, 110, 0, 7, 1, 1 << 48 | 10 << 24, 3, 4, 16, 4, 1, 1, 32, 1, 1, 8, 16, 9),
  (110, 120, 0, 7, 1, 1 << 48 | 10 << 24, NULL, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 9);

CREATE TABLE CUPTI_ACTIVITY_KIND_MEMCPY (start, end, deviceId, streamId, correlationId, globalPid, bytes, copyKind, srcKind, dstKind);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMCPY VALUES
  (130, 140, 0, 7, 3, 1 << 48 | 10 << 24, 64, 2, 2, 0), (150, 160, 0, 8, NULL, 1 << 48 | 10 << 24, 4096, 11, NULL, NULL);

CREATE TABLE CUPTI_ACTIVITY_KIND_MEMSET (start, end, deviceId, streamId, correlationId, globalPid, bytes);
INSERT INTO CUPTI_ACTIVITY_KIND_MEMSET VALUES (120, 125, 0, 7, 1, 1 << 48 | 10 << 24, 32);

CREATE TABLE CUPTI_ACTIVITY_KIND_GRAPH_TRACE (start, end, deviceId, streamId, correlationId, globalPid, graphId, graphExecId);
INSERT INTO CUPTI_ACTIVITY_KIND_GRAPH_TRACE VALUES (100, 200, 0, 13, 1, 1 << 48 | 20 << 24, 1, 2);

CREATE TABLE CUDA_GPU_MEMORY_USAGE_EVENTS (start, globalPid, deviceId, bytes, memKind, memoryOperationType, correlationId);
INSERT INTO CUDA_GPU_MEMORY_USAGE_EVENTS VALUES
  (42, 1 << 48 | 10 << 24, 0, 256, 2, 0, 2), (43, 1 << 48 | 10 << 24, 0, 99, 1, 0, 2), (90, 1 << 48 | 10 << 24, 0, 256, 2, 1, NULL);

CREATE TABLE NVTX_EVENTS (start, end, eventType, category, text, textId, globalTid, endGlobalTid, domainId, int64Value, doubleValue);
INSERT INTO NVTX_EVENTS VALUES
  (10, 80, 59, NULL, 'ProfilerStep#2, op_id = 7', NULL, 1 << 48 | 10 << 24 | 11, NULL, 0, NULL, NULL),
  (15, 85, 59, 1, NULL, 5, 1 << 48 | 10 << 24 | 11, NULL, 1, 42, NULL),
  (16, 70, 60, 2, 'handed over', NULL, 1 << 48 | 10 << 24 | 11, 1 << 48 | 10 << 24 | 12, 0, NULL, 0.5),
  (17, NULL, 34, NULL, 'a mark', NULL, 1 << 48 | 10 << 24 | 11, NULL, 0, NULL, NULL),
  (-900, NULL, 75, NULL, 'library', NULL, 1 << 48 | 10 << 24 | 11, NULL, 1, NULL, NULL),
  (-800, NULL, 33, 1, 'io', NULL, 1 << 48 | 10 << 24 | 11, NULL, 1, NULL, NULL),
  (-700, NULL, 39, NULL, 'PRIVATE-CANARY', NULL, 1 << 48 | 10 << 24 | 11, NULL, 0, NULL, NULL),
  (-5, NULL, 59, NULL, 'never popped', NULL, 1 << 48 | 20 << 24 | 21, NULL, 1, NULL, NULL),
  (18, 33, 59, NULL, 'decode traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01', NULL, 1 << 48 | 20 << 24 | 21, NULL, 0, NULL, NULL);
