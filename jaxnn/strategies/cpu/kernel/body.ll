; The module around a kernel's body. %Buffer has the leading fields of the structure in XLA's ffi/api/c_api.h.
%Buffer = type { i64, ptr, i32, ptr }
$constants

define void @run_body(ptr %arguments, ptr %thread) nounwind "min-legal-vector-width"="512" {
  %workspace = call ptr @get_argument(ptr %arguments, i64 0)
  $allocations
  $body
  ret void
}

define internal ptr @get_argument(ptr %arguments, i64 %index) alwaysinline {
  %address = getelementptr ptr, ptr %arguments, i64 %index
  %buffer = load ptr, ptr %address
  %data.field = getelementptr %Buffer, ptr %buffer, i32 0, i32 3
  %data = load ptr, ptr %data.field
  ret ptr %data
}

; target[row, column] = source[row, column]. Neither count is 0.
define internal void @copy_matrix(ptr %source, i64 %source.row_stride, i64 %source.column_stride,
                                  ptr %target, i64 %target.row_stride, i64 %target.column_stride,
                                  i64 %row_count, i64 %column_count) nounwind {
start:
  br label %next_row
next_row:
  %row = phi i64 [0, %start], [%row.next, %end_row]
  %source.row = phi ptr [%source, %start], [%source.row.next, %end_row]
  %target.row = phi ptr [%target, %start], [%target.row.next, %end_row]
  br label %next_column
next_column:
  %column = phi i64 [0, %next_row], [%column.next, %next_column]
  %source.entry = phi ptr [%source.row, %next_row], [%source.entry.next, %next_column]
  %target.entry = phi ptr [%target.row, %next_row], [%target.entry.next, %next_column]
  %value = load $element, ptr %source.entry
  store $element %value, ptr %target.entry
  %source.entry.next = getelementptr $element, ptr %source.entry, i64 %source.column_stride
  %target.entry.next = getelementptr $element, ptr %target.entry, i64 %target.column_stride
  %column.next = add i64 %column, 1
  %has_column = icmp ult i64 %column.next, %column_count
  br i1 %has_column, label %next_column, label %end_row
end_row:
  %source.row.next = getelementptr $element, ptr %source.row, i64 %source.row_stride
  %target.row.next = getelementptr $element, ptr %target.row, i64 %target.row_stride
  %row.next = add i64 %row, 1
  %has_row = icmp ult i64 %row.next, %row_count
  br i1 %has_row, label %next_row, label %end
end:
  ret void
}
