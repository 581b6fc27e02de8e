/* The C interface, from C99. Arguments: a server's address and its process id. */

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "gpuagg/gpuagg.h"

#define CHECK(condition) Check(condition, #condition, __LINE__)
#define SUCCEEDS(call) CheckOutcome(call, GPUAGG_OK, "", __LINE__)
#define FAILS(call, code, cause) CheckOutcome(call, code, cause, __LINE__)
/* Frees the result. */
#define HOLDS(result, rows) CheckRows(result, rows, __LINE__)

static const char* address;
static gpuagg_client* client;

static const int32_t kUnits[] = {1, 2, 3, 4};
static const int64_t kCents[] = {150, -25, 0, 1000};
static const uint8_t kThirdIsNull[] = {0x0b};
static const int32_t kShops[] = {0, 1, 0, 1};
static const int32_t kNameOffsets[] = {0, 5, 10};

static void Check(bool holds, const char* what, int line) {
  if (holds) return;
  fprintf(stderr, "line %d: %s\n", line, what);
  _exit(1);
}

static void CheckOutcome(gpuagg_error* error, int code, const char* cause, int line) {
  const char* message = gpuagg_error_message(error);
  Check(gpuagg_error_code(error) == code && strstr(message, cause) != NULL, message, line);
  gpuagg_error_free(error);
}

static void CheckRows(gpuagg_result* result, const char* expected, int line) {
  char text[256] = "";
  size_t size = 0;
  for (size_t row = 0; row < gpuagg_result_row_count(result); ++row) {
    for (size_t column = 0; column < gpuagg_result_column_count(result); ++column) {
      if (size > 0) text[size++] = column == 0 ? ';' : ',';
      size += gpuagg_result_format(result, column, row, text + size, sizeof text - size);
    }
  }
  Check(strcmp(text, expected) == 0, text, line);
  gpuagg_result_free(result);
}

static gpuagg_batch* Sales(size_t row_count) {
  gpuagg_batch* batch = gpuagg_batch_new(row_count);
  gpuagg_batch_add(batch, "units", GPUAGG_INT4, kUnits, NULL);
  gpuagg_batch_add(batch, "price", GPUAGG_NUMERIC_TYPE(9, 2), kCents, kThirdIsNull);
  gpuagg_batch_add_dictionary(batch, "shop", kShops, 2, kNameOffsets, "caf\xc3\xa9kiosk", NULL);
  return batch;
}

static gpuagg_error* Run(const char* sql, const gpuagg_batch* rows, gpuagg_result** result) {
  gpuagg_request* request = gpuagg_request_new(sql);
  if (rows != NULL) gpuagg_request_set_rows(request, rows);
  gpuagg_error* error = gpuagg_aggregate(client, request, result);
  gpuagg_request_free(request);
  return error;
}

static gpuagg_result* Answer(const char* sql, const gpuagg_batch* rows) {
  gpuagg_result* result;
  SUCCEEDS(Run(sql, rows, &result));
  return result;
}

static void ReadsEachKindOfValue(const gpuagg_batch* sales) {
  gpuagg_request* request = gpuagg_request_new(
      "select shop, sum(price) as total, avg(units), count(*), min(price) filter (where false) "
      "from t where units > $1 and shop <> $2 and units < $3 and $4 is null group by 1 order by 1");
  gpuagg_request_set_rows(request, sales);
  gpuagg_request_add_int(request, GPUAGG_INT4, 1);
  gpuagg_request_add_text(request, "caf\xc3\xa9 and more", 5);
  gpuagg_request_add_float(request, GPUAGG_FLOAT8, 3.5);
  gpuagg_request_add_null(request, GPUAGG_DATE);
  gpuagg_result* result;
  SUCCEEDS(gpuagg_aggregate(client, request, &result));
  gpuagg_request_free(request);

  size_t size;
  CHECK(memcmp(gpuagg_result_text(result, 0, 0, &size), "kiosk", 5) == 0 && size == 5);
  int64_t high;
  uint64_t low;
  gpuagg_result_numeric(result, 1, 0, &high, &low);
  CHECK(high == -1 && low == (uint64_t)-25);
  CHECK(gpuagg_result_column_type(result, 1) == GPUAGG_NUMERIC_TYPE(38, 2));
  CHECK(strcmp(gpuagg_result_column_name(result, 1), "total") == 0);
  CHECK(gpuagg_result_float(result, 2, 0) == 2 && gpuagg_result_int(result, 3, 0) == 1);
  CHECK(gpuagg_result_launches(result) > 0 && *gpuagg_result_device(result) != '\0');

  /* The wrong getter, and cells that are not there. */
  CHECK(gpuagg_result_int(result, 0, 0) == 0 && gpuagg_result_text(result, 3, 0, &size) == NULL);
  CHECK(gpuagg_result_is_null(result, 0, 1) && gpuagg_result_column_name(result, 5) == NULL);
  char two[2];
  CHECK(gpuagg_result_format(result, 0, 0, two, sizeof two) == 5 && strcmp(two, "k") == 0);
  HOLDS(result, "kiosk,-0.25,2,1,NULL");
}

static void ReportsMistakes(const gpuagg_batch* sales) {
  gpuagg_result* result;
  gpuagg_error* error = Run("select nope from t", sales, &result);
  CHECK(result == NULL && gpuagg_error_sql_position(error) == 8);
  CHECK(!gpuagg_error_is_retryable(error));
  FAILS(error, GPUAGG_INVALID_ARGUMENT, "\"nope\" does not exist");
  FAILS(Run(NULL, sales, &result), GPUAGG_INVALID_ARGUMENT, "NULL");
  FAILS(gpuagg_aggregate(NULL, NULL, NULL), GPUAGG_INVALID_ARGUMENT, "NULL");

  gpuagg_batch* batch = gpuagg_batch_new(4);
  gpuagg_batch_add(batch, "x", 99, kUnits, NULL);
  FAILS(Run("select count(*) from t", batch, &result), GPUAGG_INVALID_ARGUMENT, "not a type");
  gpuagg_batch_free(batch);
  batch = gpuagg_batch_new(4);
  gpuagg_batch_add(batch, "x", GPUAGG_INT4, NULL, NULL);
  FAILS(Run("select sum(x) from t", batch, &result), GPUAGG_INVALID_ARGUMENT, "no buffer");
  gpuagg_batch_free(batch);

  gpuagg_request* request = gpuagg_request_new("select $1 from t");
  gpuagg_request_add_int(request, GPUAGG_INT2, 32768);
  FAILS(gpuagg_aggregate(client, request, &result), GPUAGG_OUT_OF_RANGE, "32768");
  gpuagg_request_free(request);

  for (int is_huge = 0; is_huge < 2; ++is_huge) {
    request = gpuagg_request_new("select $1 from t");
    gpuagg_request_add_float(request, GPUAGG_FLOAT4, is_huge ? 1e300 : 1e-300);
    FAILS(gpuagg_aggregate(client, request, &result), GPUAGG_OUT_OF_RANGE, "300 does not fit");
    gpuagg_request_free(request);
  }

  gpuagg_options* options = gpuagg_options_new();
  gpuagg_options_set(options, "adress", address);
  gpuagg_client* other;
  FAILS(gpuagg_client_new(options, &other), GPUAGG_INVALID_ARGUMENT, "no option \"adress\"");
  gpuagg_options_free(options);
}

static void FailsCallsOneByOne(const gpuagg_batch* sales) {
  const int32_t divisors[] = {1, 0, 2};
  const uint64_t starts[] = {0, 0, 2};
  const uint64_t counts[] = {3, 4, 2};
  gpuagg_batch* calls = gpuagg_batch_new(3);
  gpuagg_batch_add(calls, "", GPUAGG_INT4, divisors, NULL);
  gpuagg_request* request = gpuagg_request_new("select sum(units / $1) from t");
  gpuagg_request_set_rows(request, sales);
  gpuagg_request_set_calls(request, calls);
  gpuagg_request_set_ranges(request, 3, starts, counts);
  gpuagg_result* result;
  gpuagg_result* one;
  SUCCEEDS(gpuagg_aggregate(client, request, &result));
  CHECK(gpuagg_result_call_count(result) == 3 && gpuagg_result_failed_call_count(result) == 1);
  FAILS(gpuagg_result_call(result, 1, &one), GPUAGG_OUT_OF_RANGE, "division by zero");
  SUCCEEDS(gpuagg_result_call(result, 2, &one));
  HOLDS(result, "6;3");
  HOLDS(one, "3");
  gpuagg_request_free(request);
  gpuagg_batch_free(calls);
}

/* Frees the error. */
static bool HasState(gpuagg_error* error, const char* state) {
  const bool has_state = strcmp(gpuagg_error_sql_state(error), state) == 0;
  gpuagg_error_free(error);
  return has_state;
}

static void GivesSqlStates(const gpuagg_batch* sales) {
  gpuagg_result* result;
  CHECK(HasState(NULL, "00000"));
  CHECK(HasState(Run(NULL, sales, &result), "22023"));
  CHECK(HasState(Run("select '\xff' from t", sales, &result), "22021"));
  CHECK(HasState(Run("select count(*) from absent", NULL, &result), "42P01"));
  CHECK(HasState(Run("select nope from t", sales, &result), "42703"));

  const uint64_t starts[] = {0, 1};
  const uint64_t counts[] = {1, 1};
  gpuagg_request* request = gpuagg_request_new("select sum(1 / (units - 1)) from t");
  gpuagg_request_set_rows(request, sales);
  gpuagg_request_set_ranges(request, 2, starts, counts);
  SUCCEEDS(gpuagg_aggregate(client, request, &result));
  gpuagg_result* first;
  CHECK(HasState(gpuagg_result_call(result, 0, &first), "22012"));
  gpuagg_result_free(result);
  gpuagg_request_free(request);
}

/* Whether the result is a plan, and one of its lines has these words. Frees the result. */
static bool IsPlanWith(gpuagg_result* result, const char* words) {
  bool is_found = false;
  for (size_t row = 0; row < gpuagg_result_row_count(result); ++row) {
    char line[256];
    gpuagg_result_format(result, 0, row, line, sizeof line);
    is_found |= strstr(line, words) != NULL;
  }
  is_found &= strcmp(gpuagg_result_column_name(result, 0), "QUERY PLAN") == 0;
  gpuagg_result_free(result);
  return is_found;
}

static void AddUp(void* total, gpuagg_result* result, gpuagg_error* error) {
  SUCCEEDS(error);
  FAILS(gpuagg_wait(client), GPUAGG_FAILED_PRECONDITION, "callback");
  *(int64_t*)total += gpuagg_result_int(result, 0, 0);
  gpuagg_result_free(result);
}

static void SubmitsWithoutWaiting(const gpuagg_batch* sales) {
  int64_t total = 0;
  gpuagg_request* request = gpuagg_request_new("select sum(units) from t");
  gpuagg_request_set_rows(request, sales);
  for (int i = 0; i < 1000; ++i) SUCCEEDS(gpuagg_submit(client, request, AddUp, &total));
  gpuagg_request_free(request);
  SUCCEEDS(gpuagg_wait(client));
  CHECK(total == 10000);
}

static void ScansBatchesAndStates(const gpuagg_batch* sales) {
  gpuagg_request* request = gpuagg_request_new("select sum(price) from t");
  gpuagg_request_set_rows(request, sales);
  gpuagg_description* description;
  SUCCEEDS(gpuagg_describe(client, request, &description));
  CHECK(!gpuagg_description_uses_column(description, 0));
  CHECK(gpuagg_description_uses_column(description, 1));
  CHECK(gpuagg_description_column_type(description, 0) == GPUAGG_NUMERIC_TYPE(38, 2));
  gpuagg_description_free(description);

  gpuagg_result* states;
  gpuagg_request_set_partial_states(request, true);
  SUCCEEDS(gpuagg_aggregate(client, request, &states));
  gpuagg_request_set_partial_states(request, false);
  size_t size;
  const void* state = gpuagg_result_partial_state(states, 0, &size);
  gpuagg_scan* scan;
  gpuagg_result* result;
  SUCCEEDS(gpuagg_scan_new(client, request, &scan));
  SUCCEEDS(gpuagg_scan_write(scan, sales));
  SUCCEEDS(gpuagg_scan_merge(scan, state, size));
  SUCCEEDS(gpuagg_scan_finish(scan, &result));
  HOLDS(result, "22.50");
  gpuagg_scan_free(scan);
  gpuagg_result_free(states);

  /* A scan that has lost a batch gives no answer. */
  SUCCEEDS(gpuagg_scan_new(client, request, &scan));
  FAILS(gpuagg_scan_write(scan, NULL), GPUAGG_INVALID_ARGUMENT, "NULL");
  FAILS(gpuagg_scan_finish(scan, &result), GPUAGG_INVALID_ARGUMENT, "NULL");
  gpuagg_scan_free(scan);
  gpuagg_request_free(request);
}

static void KeepsTables(const gpuagg_batch* sales) {
  gpuagg_put* put;
  for (int i = 0; i < 3; ++i) {
    SUCCEEDS(gpuagg_put_new(client, "sales", i == 0 ? GPUAGG_PUT_CREATE : GPUAGG_PUT_APPEND, &put));
    if (i > 0) gpuagg_put_set_id(put, "once");
    gpuagg_put_set_metadata(put, "currency", "EUR");
    SUCCEEDS(gpuagg_put_write(put, sales));
    SUCCEEDS(gpuagg_put_commit(put));
    gpuagg_put_free(put);
  }
  HOLDS(Answer("select sum(units) from sales", NULL), "20");

  gpuagg_batch* none = Sales(0);
  SUCCEEDS(gpuagg_put_new(client, "sales", GPUAGG_PUT_REPLACE_RANGE, &put));
  gpuagg_put_set_range(put, "units", "3", NULL);
  SUCCEEDS(gpuagg_put_write(put, none));
  SUCCEEDS(gpuagg_put_commit(put));
  gpuagg_put_free(put);
  SUCCEEDS(gpuagg_put_new(client, "sales", GPUAGG_PUT_REPLACE, &put));
  SUCCEEDS(gpuagg_put_write(put, none));
  gpuagg_put_free(put);
  gpuagg_batch_free(none);
  HOLDS(Answer("select sum(units) from sales", NULL), "6");

  gpuagg_tables* tables;
  SUCCEEDS(gpuagg_list_tables(client, &tables));
  const gpuagg_table* table = gpuagg_tables_at(tables, 0);
  CHECK(gpuagg_tables_count(tables) == 1 && gpuagg_tables_at(tables, 1) == NULL);
  CHECK(strcmp(gpuagg_table_name(table), "sales") == 0 && gpuagg_table_row_count(table) == 4);
  CHECK(gpuagg_table_column_type(table, 1) == GPUAGG_NUMERIC_TYPE(9, 2));
  CHECK(strcmp(gpuagg_table_metadata(table, "currency"), "EUR") == 0);
  CHECK(gpuagg_table_metadata(table, "absent") == NULL && !gpuagg_table_is_private(table));
  gpuagg_tables_free(tables);
  SUCCEEDS(gpuagg_list_tables_named(client, "Sales", &tables));
  CHECK(gpuagg_tables_count(tables) == 0);
  gpuagg_tables_free(tables);
  SUCCEEDS(gpuagg_drop_table(client, "sales"));
  FAILS(gpuagg_drop_table(client, "sales"), GPUAGG_NOT_FOUND, "sales");
}

static void KeepsATableInOrder(const gpuagg_batch* sales) {
  gpuagg_put* put;
  SUCCEEDS(gpuagg_put_new(client, "ordered", GPUAGG_PUT_CREATE, &put));
  gpuagg_put_add_order_by(put, "shop");
  gpuagg_put_add_order_by(put, "units");
  SUCCEEDS(gpuagg_put_write(put, sales));
  SUCCEEDS(gpuagg_put_commit(put));
  gpuagg_put_free(put);
  HOLDS(Answer("select units from ordered offset 1 limit 1", NULL), "3");

  gpuagg_tables* tables;
  SUCCEEDS(gpuagg_list_tables_named(client, "ordered", &tables));
  const gpuagg_table* table = gpuagg_tables_at(tables, 0);
  CHECK(strcmp(gpuagg_table_order_by(table, 1), "units") == 0);
  CHECK(gpuagg_table_order_by(table, 2) == NULL && gpuagg_table_run_count(table) == 1);
  gpuagg_tables_free(tables);
  SUCCEEDS(gpuagg_drop_table(client, "ordered"));
}

static void TakesIntervalsUuidsAndEnums(void) {
  const gpuagg_interval waits[] = {{1, 2, 3}, {0, 0, 4}};
  const uint8_t ids[2][16] = {{7}, {8}};
  const int32_t offsets[] = {0, 4, 7};
  const char* const labels[] = {"low", "high"};
  gpuagg_batch* batch = gpuagg_batch_new(2);
  gpuagg_batch_add(batch, "wait", GPUAGG_INTERVAL, waits, NULL);
  gpuagg_batch_add(batch, "id", GPUAGG_UUID, ids, NULL);
  gpuagg_batch_add_text(batch, "level", offsets, "highlow", NULL);
  gpuagg_batch_set_enum(batch, "rank", labels, 2);
  gpuagg_result* result = Answer("select wait, id from t where level > 'low'::rank", batch);
  const gpuagg_interval wait = gpuagg_result_interval(result, 0, 0);
  CHECK(wait.months == 1 && wait.days == 2 && wait.microseconds == 3);
  CHECK(memcmp(gpuagg_result_uuid(result, 1, 0), ids[0], 16) == 0);
  CHECK(gpuagg_result_uuid(result, 0, 0) == NULL && gpuagg_result_int(result, 1, 0) == 0);
  gpuagg_result_free(result);

  gpuagg_put* put;
  SUCCEEDS(gpuagg_put_new(client, "typed", GPUAGG_PUT_CREATE, &put));
  SUCCEEDS(gpuagg_put_write(put, batch));
  SUCCEEDS(gpuagg_put_commit(put));
  gpuagg_put_free(put);
  gpuagg_batch_free(batch);
  gpuagg_tables* tables;
  SUCCEEDS(gpuagg_list_tables_named(client, "typed", &tables));
  CHECK(strcmp(gpuagg_table_column_label(gpuagg_tables_at(tables, 0), 2, 1), "high") == 0);
  CHECK(gpuagg_table_column_label(gpuagg_tables_at(tables, 0), 2, 2) == NULL);
  gpuagg_tables_free(tables);
  SUCCEEDS(gpuagg_drop_table(client, "typed"));
}

static void StreamOf(const gpuagg_batch* sales, struct ArrowArrayStream* stream) {
  gpuagg_result* result = Answer("select * from t", sales);
  SUCCEEDS(gpuagg_result_to_arrow_stream(result, stream));
  gpuagg_result_free(result);
}

static void TakesAndGivesArrow(const gpuagg_batch* sales) {
  const char* sql = "select shop, sum(units), sum(price) from t group by 1 order by 1";
  const char* rows = "caf\xc3\xa9,4,1.50;kiosk,6,9.75";
  struct ArrowSchema schema;
  struct ArrowArray array;
  gpuagg_result* result = Answer("select * from t", sales);
  SUCCEEDS(gpuagg_result_to_arrow(result, &schema, &array));
  gpuagg_result_free(result);
  CHECK(array.length == 4 && strcmp(schema.children[0]->format, "i") == 0);
  CHECK(memcmp(array.children[0]->buffers[1], kUnits, sizeof kUnits) == 0);
  gpuagg_batch* batch;
  SUCCEEDS(gpuagg_batch_from_arrow(&schema, &array, &batch));
  HOLDS(Answer(sql, batch), rows);
  gpuagg_batch_free(batch);
  array.release(&array);
  schema.release(&schema);

  struct ArrowArrayStream stream;
  gpuagg_request* request = gpuagg_request_new(sql);
  StreamOf(sales, &stream);
  SUCCEEDS(gpuagg_scan_arrow(client, request, &stream, &result));
  CHECK(stream.release == NULL);
  HOLDS(result, rows);
  StreamOf(sales, &stream);
  FAILS(gpuagg_scan_arrow(NULL, request, &stream, &result), GPUAGG_INVALID_ARGUMENT, "NULL");
  CHECK(stream.release == NULL);
  gpuagg_request_free(request);

  gpuagg_put* put;
  StreamOf(sales, &stream);
  SUCCEEDS(gpuagg_put_new(client, "t", GPUAGG_PUT_REPLACE, &put));
  SUCCEEDS(gpuagg_put_commit_arrow(put, &stream));
  gpuagg_put_free(put);
  HOLDS(Answer(sql, NULL), rows);
}

/* REQUIRES: the resident table t holds the rows of `sales`. */
static void ExplainsTablesBatchesAndScans(const gpuagg_batch* sales) {
  const char* sql = "explain analyze select sum(price) from t where units > 1";
  const char* counts = "4 rows read, 3 passed";
  CHECK(IsPlanWith(Answer(sql, NULL), counts));
  CHECK(IsPlanWith(Answer(sql, sales), counts));

  gpuagg_result* result;
  struct ArrowArrayStream stream;
  gpuagg_request* request = gpuagg_request_new(sql);
  StreamOf(sales, &stream);
  SUCCEEDS(gpuagg_scan_arrow(client, request, &stream, &result));
  CHECK(IsPlanWith(result, counts));

  gpuagg_scan* scan;
  gpuagg_request_set_rows(request, sales);
  SUCCEEDS(gpuagg_scan_new(client, request, &scan));
  SUCCEEDS(gpuagg_scan_write(scan, sales));
  SUCCEEDS(gpuagg_scan_finish(scan, &result));
  CHECK(IsPlanWith(result, counts));
  gpuagg_scan_free(scan);
  gpuagg_request_free(request);
}

static gpuagg_put* NewAppend(void) {
  gpuagg_put* put;
  SUCCEEDS(gpuagg_put_new(client, "once", GPUAGG_PUT_APPEND, &put));
  return put;
}

static void APutEndsWithItsCommitOrItsFirstFailure(const gpuagg_batch* sales) {
  struct ArrowArrayStream stream;
  gpuagg_put* put;
  SUCCEEDS(gpuagg_put_new(client, "once", GPUAGG_PUT_CREATE, &put));
  StreamOf(sales, &stream);
  SUCCEEDS(gpuagg_put_commit_arrow(put, &stream));
  FAILS(gpuagg_put_write(put, sales), GPUAGG_FAILED_PRECONDITION, "started");
  gpuagg_put_free(put);

  put = NewAppend();
  StreamOf(sales, &stream);
  SUCCEEDS(gpuagg_put_commit_arrow(put, &stream));
  StreamOf(sales, &stream);
  FAILS(gpuagg_put_commit_arrow(put, &stream), GPUAGG_FAILED_PRECONDITION, "started");
  gpuagg_put_free(put);

  put = NewAppend();
  SUCCEEDS(gpuagg_put_write(put, sales));
  StreamOf(sales, &stream);
  FAILS(gpuagg_put_commit_arrow(put, &stream), GPUAGG_FAILED_PRECONDITION, "started");
  FAILS(gpuagg_put_commit(put), GPUAGG_FAILED_PRECONDITION, "started");
  gpuagg_put_free(put);
  HOLDS(Answer("select count(*) from once", NULL), "8");
}

static void AScanRepeatsItsWholeError(const gpuagg_batch* sales) {
  gpuagg_request* request = gpuagg_request_new("select sum(nope) from t");
  gpuagg_request_set_rows(request, sales);
  gpuagg_scan* scan;
  SUCCEEDS(gpuagg_scan_new(client, request, &scan));
  gpuagg_error* error;
  while ((error = gpuagg_scan_write(scan, sales)) == NULL) continue;
  gpuagg_error_free(error);
  gpuagg_result* result;
  error = gpuagg_scan_finish(scan, &result);
  CHECK(gpuagg_error_sql_position(error) == 12);
  FAILS(error, GPUAGG_INVALID_ARGUMENT, "\"nope\" does not exist");
  gpuagg_scan_free(scan);
  gpuagg_request_free(request);
}

static volatile sig_atomic_t has_rung;

static void Ring(int signal) { has_rung = signal; }

static bool HasRung(void* context) {
  (void)context;
  return has_rung != 0;
}

static void StopsWaitingOnASignal(pid_t server) {
  const struct sigaction action = {.sa_handler = Ring};
  sigaction(SIGALRM, &action, NULL);
  CHECK(kill(server, SIGSTOP) == 0);
  alarm(1);
  gpuagg_result* result;
  gpuagg_error* error;
  /* The server's threads take a moment to stop. */
  while ((error = Run("select count(*) from t", NULL, &result)) == NULL) gpuagg_result_free(result);
  FAILS(error, GPUAGG_CANCELLED, "interrupted");
  CHECK(kill(server, SIGCONT) == 0);
  has_rung = 0;
  HOLDS(Answer("select count(*) from t", NULL), "4");
}

int main(int argc, char** argv) {
  CHECK(argc == 3);
  address = argv[1];
  gpuagg_options* options = gpuagg_options_new();
  gpuagg_options_set(options, "address", address);
  gpuagg_options_set_interrupt(options, HasRung, NULL);
  SUCCEEDS(gpuagg_client_new(options, &client));
  gpuagg_options_free(options);

  gpuagg_batch* sales = Sales(4);
  ReadsEachKindOfValue(sales);
  ReportsMistakes(sales);
  FailsCallsOneByOne(sales);
  SubmitsWithoutWaiting(sales);
  ScansBatchesAndStates(sales);
  KeepsTables(sales);
  KeepsATableInOrder(sales);
  TakesIntervalsUuidsAndEnums();
  TakesAndGivesArrow(sales);
  ExplainsTablesBatchesAndScans(sales);
  APutEndsWithItsCommitOrItsFirstFailure(sales);
  AScanRepeatsItsWholeError(sales);
  StopsWaitingOnASignal(atoi(argv[2]));
  GivesSqlStates(sales);
  gpuagg_batch_free(sales);
  gpuagg_client_free(client);
  return 0;
}
