/* The C interface to gpuagg's client library. C99.
 *
 * Handles are opaque, and later versions only add functions and constants. No function throws,
 * aborts or jumps.
 *
 * A function that can fail returns a `gpuagg_error`, or NULL if it has succeeded, and on failure
 * sets its last, output argument to NULL. A setter returns nothing: its handle keeps the first
 * failure, and the function that uses the handle reports it. So does a NULL handle, which is what a
 * plain `_new` returns when memory has run out. Every `_free` takes NULL.
 *
 * Strings are UTF-8, and are copied. A client is thread-safe, and so is reading any handle; other
 * uses of a handle are for one thread at a time. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "gpuagg/arrow_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gpuagg_batch gpuagg_batch;
typedef struct gpuagg_client gpuagg_client;
typedef struct gpuagg_description gpuagg_description;
typedef struct gpuagg_error gpuagg_error;
typedef struct gpuagg_options gpuagg_options;
typedef struct gpuagg_put gpuagg_put;
typedef struct gpuagg_request gpuagg_request;
typedef struct gpuagg_result gpuagg_result;
typedef struct gpuagg_scan gpuagg_scan;
typedef struct gpuagg_table gpuagg_table;
typedef struct gpuagg_tables gpuagg_tables;

/* The library's version, such as "0.1.0". */
const char* gpuagg_version(void);

/* Errors */

/* gRPC's status codes. Others of them may occur. */
enum {
  GPUAGG_OK = 0,
  GPUAGG_CANCELLED = 1,
  GPUAGG_INVALID_ARGUMENT = 3,
  GPUAGG_DEADLINE_EXCEEDED = 4,
  GPUAGG_NOT_FOUND = 5,
  GPUAGG_ALREADY_EXISTS = 6,
  GPUAGG_PERMISSION_DENIED = 7,
  GPUAGG_RESOURCE_EXHAUSTED = 8,
  GPUAGG_FAILED_PRECONDITION = 9,
  GPUAGG_ABORTED = 10,
  GPUAGG_OUT_OF_RANGE = 11,
  GPUAGG_UNIMPLEMENTED = 12,
  GPUAGG_INTERNAL = 13,
  GPUAGG_UNAVAILABLE = 14,
  GPUAGG_UNAUTHENTICATED = 16
};

/* For NULL these give GPUAGG_OK and "". The message lasts as long as the error. */
int gpuagg_error_code(const gpuagg_error* error);
const char* gpuagg_error_message(const gpuagg_error* error);
/* PostgreSQL's five-character code for the error, such as "22012" for a division by zero. The
 * library's own errors have one too. "00000" for NULL. It lasts as long as the error. */
const char* gpuagg_error_sql_state(const gpuagg_error* error);
/* The character of the SQL that the error is about, counted from 1; 0 if there is none. */
int gpuagg_error_sql_position(const gpuagg_error* error);
/* Whether the same call may succeed later. */
bool gpuagg_error_is_retryable(const gpuagg_error* error);
void gpuagg_error_free(gpuagg_error* error);

/* Types */

/* One of the constants below, or GPUAGG_NUMERIC_TYPE(p, s). Each comment gives how a value is
 * stored. The least and greatest date or timestamp are -infinity and infinity. */
typedef uint32_t gpuagg_type;

enum {
  GPUAGG_BOOL = 1,         /* one bit, lowest first */
  GPUAGG_INT2 = 2,         /* int16_t */
  GPUAGG_INT4 = 3,         /* int32_t */
  GPUAGG_INT8 = 4,         /* int64_t */
  GPUAGG_FLOAT4 = 5,       /* float */
  GPUAGG_FLOAT8 = 6,       /* double */
  GPUAGG_NUMERIC = 7,      /* times 10^scale: an int64_t, or past 18 digits two, low half first */
  GPUAGG_DATE = 8,         /* int32_t days since 1970-01-01 */
  GPUAGG_TIMESTAMP = 9,    /* int64_t microseconds since 1970-01-01 00:00:00 */
  GPUAGG_TIMESTAMPTZ = 10, /* the same, in UTC */
  GPUAGG_TEXT = 11,
  GPUAGG_TIME = 13,     /* int64_t microseconds since midnight, up to a whole day */
  GPUAGG_INTERVAL = 14, /* a gpuagg_interval */
  GPUAGG_UUID = 15      /* 16 bytes, in the order in which they are written */
};

typedef struct gpuagg_interval {
  int32_t months;
  int32_t days;
  int64_t microseconds;
} gpuagg_interval;

#define GPUAGG_NUMERIC_TYPE(precision, scale) \
  ((gpuagg_type)GPUAGG_NUMERIC | (gpuagg_type)(precision) << 8 | (gpuagg_type)(scale) << 16)
#define GPUAGG_TYPE_ID(type) ((int)((type)&0xff))
#define GPUAGG_TYPE_PRECISION(type) ((int)((type) >> 8 & 0xff))
#define GPUAGG_TYPE_SCALE(type) ((int)((type) >> 16 & 0xff))

/* Clients */

gpuagg_options* gpuagg_options_new(void);
/*   address            HOST:PORT or unix:PATH; by default 127.0.0.1:50051
 *   token              a bearer token
 *   token_file         a file that holds one
 *   owner_key          a long random secret; the client then puts and drops private tables, which
 *                      only clients with the same key see, and still reads the shared ones
 *   tls                "true" or "false"; each of the next four implies "true"
 *   tls_ca             a PEM file of authorities, in place of the system's
 *   tls_cert           a PEM file with a client certificate
 *   tls_key            a PEM file with its key
 *   tls_server_name    the name in the server's certificate, if it is not the address's host
 *   insecure           "true" lets the token leave this machine without TLS
 *   streams            connections for requests; by default 1
 *   max_attempts       how often a read is tried when the server is lost or busy; by default 8
 *   max_message_bytes  the server's limit, which scans and puts keep to; by default 67108864 */
void gpuagg_options_set(gpuagg_options* options, const char* name, const char* value);
/* A function that is waiting for the server calls `is_interrupted` every 20 ms, on the caller's
 * thread. On true it stops its work and fails with GPUAGG_CANCELLED. The callback must return, not
 * jump. `gpuagg_submit` and `gpuagg_wait` do not call it. */
void gpuagg_options_set_interrupt(gpuagg_options* options, bool (*is_interrupted)(void* context),
                                  void* context);
/* For a program with a way of its own to sleep. A function that has waited 20 ms for the server
 * spends the rest of that wait in calls of `wait`, on the caller's thread and with its own signal
 * mask. It should return false once `fd` is readable, or sooner; true interrupts, as above. It must
 * return, not jump. */
void gpuagg_options_set_wait(gpuagg_options* options, bool (*wait)(void* context, int fd),
                             void* context);
void gpuagg_options_free(gpuagg_options* options);

/* Reads the options' files. The client connects when first used, and again after losing its server.
 * The library's threads take no signals. A process that has used a client must not fork and then
 * use one in the child. */
gpuagg_error* gpuagg_client_new(const gpuagg_options* options, gpuagg_client** client);
/* Unanswered submissions get GPUAGG_CANCELLED. Results, scans and puts outlive their client. Not
 * from a callback. */
void gpuagg_client_free(gpuagg_client* client);

/* Batches: named columns over the caller's memory, in Arrow's layout. That memory is read by the
 * function that sends the batch, and not afterwards. Adding text also reads its last offset.
 * `validity` has a bit a row, lowest first, set where the row is not NULL; it may itself be NULL. A
 * batch of no rows needs no buffers. */

gpuagg_batch* gpuagg_batch_new(size_t row_count);
void gpuagg_batch_add(gpuagg_batch* batch, const char* name, gpuagg_type type, const void* values,
                      const uint8_t* validity);
/* Row i is `text` from offsets[i] to offsets[i + 1]. */
void gpuagg_batch_add_text(gpuagg_batch* batch, const char* name, const int32_t* offsets,
                           const char* text, const uint8_t* validity);
/* Row i is entry indexes[i] of a dictionary that is laid out as text is. */
void gpuagg_batch_add_dictionary(gpuagg_batch* batch, const char* name, const int32_t* indexes,
                                 size_t entry_count, const int32_t* offsets, const char* text,
                                 const uint8_t* validity);
/* Makes the text column that was added last an enum, whose values are the labels and sort in their
 * order. Results give them as text. `enum_name` is for casts and errors, and may be NULL. */
void gpuagg_batch_set_enum(gpuagg_batch* batch, const char* enum_name, const char* const* labels,
                           size_t label_count);
/* Views all the columns of an Arrow struct array, which the caller releases after using them. */
gpuagg_error* gpuagg_batch_from_arrow(const struct ArrowSchema* schema,
                                      const struct ArrowArray* array, gpuagg_batch** batch);
void gpuagg_batch_free(gpuagg_batch* batch);

/* Requests. One may be sent any number of times, and freed as soon as it has been sent. */

/* `sql` is one PostgreSQL SELECT on one table, or an EXPLAIN of one. The table is a resident one,
 * unless the request is given rows. */
gpuagg_request* gpuagg_request_new(const char* sql);
/* Each adds the next `$n`. An integer may be of any type that is stored as one, or a bool. Text is
 * read like a quoted literal, as whatever type the SQL needs there. A number that its type cannot
 * hold is GPUAGG_OUT_OF_RANGE. */
void gpuagg_request_add_int(gpuagg_request* request, gpuagg_type type, int64_t value);
void gpuagg_request_add_float(gpuagg_request* request, gpuagg_type type, double value);
void gpuagg_request_add_text(gpuagg_request* request, const char* text, size_t size);
void gpuagg_request_add_null(gpuagg_request* request, gpuagg_type type);
/* The rows that the FROM name stands for. The batch must last while the request is used. */
void gpuagg_request_set_rows(gpuagg_request* request, const gpuagg_batch* rows);
/* Makes many calls, one for each row of `parameters`, whose column n - 1 holds `$n`. The batch must
 * last while the request is used. */
void gpuagg_request_set_calls(gpuagg_request* request, const gpuagg_batch* parameters);
/* Makes call i read row_counts[i] rows from row_starts[i]. The arrays are copied. With more than
 * one call, any parameters come from `gpuagg_request_set_calls`. */
void gpuagg_request_set_ranges(gpuagg_request* request, size_t call_count,
                               const uint64_t* row_starts, const uint64_t* row_counts);
/* Limits the request's time in the server; 0 means no limit. A scan takes no timeout. */
void gpuagg_request_set_timeout(gpuagg_request* request, uint32_t milliseconds);
/* Sets the zone that decides the day and the hour of a timestamptz, as PostgreSQL's TimeZone does:
 * for example "Europe/Paris". The name is copied. The default is UTC. */
void gpuagg_request_set_time_zone(gpuagg_request* request, const char* name);
/* Asks for states that `gpuagg_scan_merge` takes, in place of final values. */
void gpuagg_request_set_partial_states(gpuagg_request* request, bool wanted);
void gpuagg_request_free(gpuagg_request* request);

/* Waits for the answer. Concurrent requests, of any client, share launches. */
gpuagg_error* gpuagg_aggregate(gpuagg_client* client, const gpuagg_request* request,
                               gpuagg_result** result);

/* Gets a result or an error, and frees it. It runs on a thread of the library, or before
 * `gpuagg_submit` returns. It should be quick, and may submit but not wait. */
typedef void (*gpuagg_callback)(void* context, gpuagg_result* result, gpuagg_error* error);
/* Returns without waiting for the answer, but waits for room while 64 MiB are unanswered. Unless it
 * fails, the callback runs exactly once. */
gpuagg_error* gpuagg_submit(gpuagg_client* client, const gpuagg_request* request,
                            gpuagg_callback callback, void* context);
/* Waits until every submission's callback has returned. */
gpuagg_error* gpuagg_wait(gpuagg_client* client);

/* Plans the request without running it. Of its rows, only the names and types count. */
gpuagg_error* gpuagg_describe(gpuagg_client* client, const gpuagg_request* request,
                              gpuagg_description** description);
bool gpuagg_description_uses_column(const gpuagg_description* description, size_t column);
/* The result's columns. */
size_t gpuagg_description_column_count(const gpuagg_description* description);
const char* gpuagg_description_column_name(const gpuagg_description* description, size_t column);
gpuagg_type gpuagg_description_column_type(const gpuagg_description* description, size_t column);
void gpuagg_description_free(gpuagg_description* description);

/* Results. What a getter points to lasts as long as the result. For a NULL value, an index past the
 * end or a value of another type, a getter gives 0 or NULL. */

/* With many calls, the rows of all that succeeded, in call order. */
size_t gpuagg_result_row_count(const gpuagg_result* result);
size_t gpuagg_result_column_count(const gpuagg_result* result);
const char* gpuagg_result_column_name(const gpuagg_result* result, size_t column);
gpuagg_type gpuagg_result_column_type(const gpuagg_result* result, size_t column);

/* Whether a value is NULL. It is also true for an index past the end. */
bool gpuagg_result_is_null(const gpuagg_result* result, size_t column, size_t row);
/* Bools, integers, dates, timestamps and times. Note that sum(int8) is a numeric. */
int64_t gpuagg_result_int(const gpuagg_result* result, size_t column, size_t row);
double gpuagg_result_float(const gpuagg_result* result, size_t column, size_t row);
/* A numeric times 10^scale, as the halves of a 128-bit two's complement integer. */
void gpuagg_result_numeric(const gpuagg_result* result, size_t column, size_t row, int64_t* high,
                           uint64_t* low);
gpuagg_interval gpuagg_result_interval(const gpuagg_result* result, size_t column, size_t row);
/* A uuid's 16 bytes. */
const uint8_t* gpuagg_result_uuid(const gpuagg_result* result, size_t column, size_t row);
/* Text of `*size` bytes, with no zero after it. */
const char* gpuagg_result_text(const gpuagg_result* result, size_t column, size_t row,
                               size_t* size);
/* Writes any value as PostgreSQL does, or "NULL". As snprintf, it gives the whole text's length. */
size_t gpuagg_result_format(const gpuagg_result* result, size_t column, size_t row, char* buffer,
                            size_t capacity);

size_t gpuagg_result_call_count(const gpuagg_result* result);
size_t gpuagg_result_failed_call_count(const gpuagg_result* result);
/* One call's own rows, as a result that is freed separately; or its own error. */
gpuagg_error* gpuagg_result_call(const gpuagg_result* result, size_t call, gpuagg_result** rows);

/* The partial states, which replace the rows if the request asked for them. */
size_t gpuagg_result_partial_state_count(const gpuagg_result* result);
const void* gpuagg_result_partial_state(const gpuagg_result* result, size_t state, size_t* size);

/* How the request ran. Times add up over its launches; the rest describes its last one. */
const char* gpuagg_result_device(const gpuagg_result* result);
uint32_t gpuagg_result_launches(const gpuagg_result* result);
uint32_t gpuagg_result_requests_in_launch(const gpuagg_result* result);
uint64_t gpuagg_result_queue_nanoseconds(const gpuagg_result* result);
uint64_t gpuagg_result_kernel_nanoseconds(const gpuagg_result* result);

/* The rows as one Arrow batch, or a stream of it, which may outlive the result. The caller releases
 * what is filled in; after an error nothing is. */
gpuagg_error* gpuagg_result_to_arrow(const gpuagg_result* result, struct ArrowSchema* schema,
                                     struct ArrowArray* array);
gpuagg_error* gpuagg_result_to_arrow_stream(const gpuagg_result* result,
                                            struct ArrowArrayStream* stream);
void gpuagg_result_free(gpuagg_result* result);

/* Scans: one query over any number of batches, in memory bounded by its groups. Once a function
 * has failed on a scan, or on a put, all do. */

/* The request's rows give only the names and types of the columns, and are not sent. An error in
 * the SQL or in connecting comes from a later call. */
gpuagg_error* gpuagg_scan_new(gpuagg_client* client, const gpuagg_request* request,
                              gpuagg_scan** scan);
/* Columns are matched by name. Those that the SQL does not use may be left out. */
gpuagg_error* gpuagg_scan_write(gpuagg_scan* scan, const gpuagg_batch* batch);
/* Adds a state that the same SQL gave, on any server. */
gpuagg_error* gpuagg_scan_merge(gpuagg_scan* scan, const void* state, size_t size);
gpuagg_error* gpuagg_scan_finish(gpuagg_scan* scan, gpuagg_result** result);
/* Cancels a scan that is not finished. */
void gpuagg_scan_free(gpuagg_scan* scan);

/* A whole scan of an Arrow stream, which is released whatever the outcome. Columns that the SQL
 * does not use are not read. The request's rows, if any, give some columns other types. */
gpuagg_error* gpuagg_scan_arrow(gpuagg_client* client, const gpuagg_request* request,
                                struct ArrowArrayStream* stream, gpuagg_result** result);

/* Resident tables */

enum {
  GPUAGG_PUT_CREATE = 1,
  GPUAGG_PUT_REPLACE = 2, /* or create */
  GPUAGG_PUT_APPEND = 3,
  GPUAGG_PUT_REPLACE_RANGE = 4
};

/* Stores a table or changes one, all or nothing. The setters come before the first write. */
gpuagg_error* gpuagg_put_new(gpuagg_client* client, const char* table, int mode, gpuagg_put** put);
/* The rows to replace: start <= column < end. A bound is read like a quoted literal. One of them
 * may be NULL. */
void gpuagg_put_set_range(gpuagg_put* put, const char* column, const char* start, const char* end);
/* Makes the put safe to repeat: of those with one id, a table takes only the first. A later
 * one fails unless it has the same mode, range, columns and rows. At most 64 bytes. */
void gpuagg_put_set_id(gpuagg_put* put, const char* id);
/* Text that the table keeps for its clients' own use. A put that adds to a table fails if the table
 * has another value for the key. */
void gpuagg_put_set_metadata(gpuagg_put* put, const char* key, const char* value);
/* Names the next column by which the server keeps the rows sorted. A put that adds to a table names
 * none, or repeats the table's. */
void gpuagg_put_add_order_by(gpuagg_put* put, const char* column);
/* The first batch, which may have no rows, gives the table's columns. */
gpuagg_error* gpuagg_put_write(gpuagg_put* put, const gpuagg_batch* batch);
/* Once it has succeeded, every new query sees the rows. */
gpuagg_error* gpuagg_put_commit(gpuagg_put* put);
/* Writes all the rows of a stream, and commits. The stream is released whatever the outcome. */
gpuagg_error* gpuagg_put_commit_arrow(gpuagg_put* put, struct ArrowArrayStream* stream);
/* A put that is not committed changes nothing. */
void gpuagg_put_free(gpuagg_put* put);

/* Sent once: after GPUAGG_UNAVAILABLE the table may or may not be gone. */
gpuagg_error* gpuagg_drop_table(gpuagg_client* client, const char* table);

/* Lists the resident tables, sorted by name. */
gpuagg_error* gpuagg_list_tables(gpuagg_client* client, gpuagg_tables** tables);
/* Lists only the table with exactly this name, if there is one. */
gpuagg_error* gpuagg_list_tables_named(gpuagg_client* client, const char* name,
                                       gpuagg_tables** tables);
size_t gpuagg_tables_count(const gpuagg_tables* tables);
/* Lasts as long as the list. NULL past its end. */
const gpuagg_table* gpuagg_tables_at(const gpuagg_tables* tables, size_t index);
void gpuagg_tables_free(gpuagg_tables* tables);

const char* gpuagg_table_name(const gpuagg_table* table);
uint64_t gpuagg_table_row_count(const gpuagg_table* table);
/* Grows with every put on the server, and starts again when the server does. */
uint64_t gpuagg_table_version(const gpuagg_table* table);
/* When its last put took effect, as a GPUAGG_TIMESTAMPTZ. */
int64_t gpuagg_table_put_time(const gpuagg_table* table);
uint64_t gpuagg_table_host_bytes(const gpuagg_table* table);
uint64_t gpuagg_table_device_row_count(const gpuagg_table* table);
/* Whether only clients with this one's owner_key see it. */
bool gpuagg_table_is_private(const gpuagg_table* table);
/* The value of a key in the table's metadata, or NULL if there is none. */
const char* gpuagg_table_metadata(const gpuagg_table* table, const char* key);
/* The name of a column by which the rows are sorted, counted from 0. NULL past the last. */
const char* gpuagg_table_order_by(const gpuagg_table* table, size_t index);
/* How many sorted runs the rows are in; 0 if the table has no order. */
size_t gpuagg_table_run_count(const gpuagg_table* table);
size_t gpuagg_table_column_count(const gpuagg_table* table);
const char* gpuagg_table_column_name(const gpuagg_table* table, size_t column);
gpuagg_type gpuagg_table_column_type(const gpuagg_table* table, size_t column);
/* A label of an enum, counted from 0. NULL past the last, and for a column that is no enum. */
const char* gpuagg_table_column_label(const gpuagg_table* table, size_t column, size_t index);

#ifdef __cplusplus
}
#endif
