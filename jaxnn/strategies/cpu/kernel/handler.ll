; A handler for XLA's foreign function interface. It waits until @entry has the address of the kernel's code.
; The structures are the leading fields of those in XLA's ffi/api/c_api.h.
%CallFrame = type { i64, ptr, ptr, ptr, i32, { i64, ptr, i64, ptr, ptr } }
%Extension = type { i64, i32, ptr, ptr }
%Version = type { i64, ptr, i32, i32 }
%Metadata = type { i64, %Version }

; The process's cores, less the threads that are running any kernel.
@jaxnn_idle_cores = external global i64
@entry = global ptr null

declare void @$sleep(i32)

define ptr @handler(ptr %frame) nounwind {
  %extension.field = getelementptr %CallFrame, ptr %frame, i32 0, i32 1
  %extension = load ptr, ptr %extension.field
  %has_extension = icmp ne ptr %extension, null
  br i1 %has_extension, label %check, label %run
check:
  %kind.field = getelementptr %Extension, ptr %extension, i32 0, i32 1
  %kind = load i32, ptr %kind.field
  %is_query = icmp eq i32 %kind, 1
  br i1 %is_query, label %query, label %run
query: ; At registration, XLA asks which version of the interface the handler has.
  %metadata.field = getelementptr %Extension, ptr %extension, i32 0, i32 3
  %metadata = load ptr, ptr %metadata.field
  %version.field = getelementptr %Metadata, ptr %metadata, i32 0, i32 1
  store %Version { i64 24, ptr null, i32 0, i32 3 }, ptr %version.field
  ret ptr null
run:
  %entry = load atomic ptr, ptr @entry acquire, align 8
  %is_compiled = icmp ne ptr %entry, null
  br i1 %is_compiled, label %call, label %wait
wait:
  call void @$sleep(i32 1)
  br label %run
call: ; Every result shares its memory with an argument.
  %arguments.field = getelementptr %CallFrame, ptr %frame, i32 0, i32 5, i32 4
  %arguments = load ptr, ptr %arguments.field
  atomicrmw sub ptr @jaxnn_idle_cores, i64 1 monotonic
  call void %entry(ptr %arguments, ptr null)
  atomicrmw add ptr @jaxnn_idle_cores, i64 1 monotonic
  ret ptr null
}
