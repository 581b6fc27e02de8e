#include "server/engine/statement_planner.h"

#include <cstring>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "server/base/request_scope.h"
#include "server/data/enum_type.h"
#include "server/engine/request_columns.h"
#include "server/exec/joined_sides.h"
#include "server/scalar/time_zone_names.h"

namespace gpuagg::engine {
namespace {

constexpr size_t kOwnPlanBytes = PlanCache::kCapacityBytes / 64;
constexpr size_t kLongestRecurringText = 512;
constexpr size_t kLongestKeptContext = 2 * kKiB;
constexpr size_t kMostSchemaNumbers = 1024;
// Preparing a plan copies parts of it, and analyses all of it in a second tree.
constexpr size_t kPlanCopiesToPrepare = 3;

template <typename T>
void AppendRaw(std::string& key, const T& value) {
  key.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void AppendSized(std::string& key, const std::string& text) {
  AppendRaw(key, static_cast<uint32_t>(text.size()));
  key += text;
}

void AppendSchema(std::string& key, const Schema& schema) {
  AppendRaw(key, static_cast<uint32_t>(schema.size()));
  for (const Field& field : schema) {
    AppendRaw(key, field.type);
    AppendSized(key, field.name);
    key.push_back(field.enum_type != nullptr ? 'e' : '-');
    if (field.enum_type != nullptr) AppendSized(key, field.enum_type->packed());
  }
}

absl::StatusOr<PlanCache::PlanPointer> ChargeAndPrepare(absl::StatusOr<Plan> plan) {
  RETURN_IF_ERROR(plan.status());
  MemoryCharge charge;
  RETURN_IF_ERROR(charge.Cover(kPlanCopiesToPrepare * BytesOf(*plan)));
  return Prepare(*std::move(plan));
}

}  // namespace

const std::vector<std::string>* TableNames::Find(const std::string& shape) const {
  const auto known = names_.find(shape);
  return known == names_.end() ? nullptr : &known->second;
}

void TableNames::Add(const std::string& shape, std::vector<std::string> names) {
  if (bytes_ > capacity_bytes_) {
    names_.clear();
    bytes_ = 0;
  }
  bytes_ += 2 * sizeof(std::string) + shape.size();
  for (const std::string& name : names) bytes_ += sizeof(std::string) + name.size();
  names_[shape] = std::move(names);
}

void StatementPlanner::set_owner(const table::Owner& owner) { owner_ = owner; }

absl::Status StatementPlanner::SetTimeZone(absl::string_view name) {
  if (name == time_zone_name_) return absl::OkStatus();
  ASSIGN_OR_RETURN(const TimeZone zone, name.empty() ? TimeZone() : ParseTimeZoneSetting(name));
  time_zone_name_ = std::string(name);
  time_zone_ = zone;
  return absl::OkStatus();
}

absl::Status StatementPlanner::Start(absl::string_view sql, const RequestColumns& fields,
                                     const RequestColumns& parameters, Tables& tables) {
  RETURN_IF_ERROR(ReadSchema(fields, limits(), fields_));
  schema_ = &fields_;
  schema_key_.clear();
  AppendSchema(schema_key_, fields_);
  RETURN_IF_ERROR(SetSqlAndParameters(sql, parameters));
  tables.assign(1, nullptr);
  return AddTables(1, tables);
}

absl::Status StatementPlanner::StartOnTables(absl::string_view sql,
                                             const RequestColumns& parameters, Tables& tables) {
  RETURN_IF_ERROR(SetSqlAndParameters(sql, parameters));
  schema_key_.assign(sizeof(uint32_t), '\xff');  // no batch has that many fields
  tables.clear();
  RETURN_IF_ERROR(AddTables(0, tables));
  schema_ = &tables[0]->schema();
  return absl::OkStatus();
}

absl::Status StatementPlanner::AddTables(size_t first, Tables& tables) {
  tables_ = &tables;
  if (text_->tables.empty()) RETURN_IF_ERROR(FindTableNames());
  if (text_->tables.size() == first) return absl::OkStatus();
  absl::Status status =
      shared_.tables.ResolveAll(std::span(text_->tables).subspan(first), owner_, tables);
  if (!status.ok()) {
    // The names may be from another text of the shape, and this one's syntax error comes first.
    if (!text_->shape.literals.empty())
      RETURN_IF_ERROR(TableNamesOf(text_->sql, limits()).status());
    return status;
  }
  for (const table::VersionPointer& table : std::span(tables).subspan(first)) {
    AppendRaw(schema_key_, NumberOf(*table));
  }
  return absl::OkStatus();
}

absl::Status StatementPlanner::SetSqlAndParameters(absl::string_view sql,
                                                   const RequestColumns& parameters) {
  RETURN_IF_ERROR(CheckLimit("bytes of SQL", sql.size(), limits().max_sql_bytes));
  RETURN_IF_ERROR(CheckLimit("parameters", parameters.size(), kMaxParameters));
  if (text_->sql != sql || !text_->is_valid) text_ = &TextFor(sql);
  parameters_.resize(parameters.size());
  for (size_t i = 0; i < parameters.size(); ++i) {
    const absl::StatusOr<DataType> type = TypeOf(parameters[i]);
    if (!type.ok()) return InColumn(absl::StrCat("$", i + 1), type.status());
    parameters_[i] = {*type};
  }
  return absl::OkStatus();
}

StatementPlanner::Text& StatementPlanner::TextFor(absl::string_view sql) {
  // Values that will not be used again may be those of a long array.
  if (text_ != &other_text_ && text_->plan == nullptr) text_->values = {};
  Text* text = &other_text_;
  if (sql.size() <= kLongestRecurringText) {
    const size_t hash = absl::HashOf(sql);
    std::unique_ptr<Text>& place = recurring_texts_[hash % kRecurringTexts];
    if (place != nullptr && place->is_valid && place->sql == sql) return *place;
    if (std::exchange(last_hashes_[hash % kRecurringTexts], hash) == hash) {
      if (place == nullptr) place = std::make_unique<Text>();
      text = place.get();
    }
  }
  // It stays invalid if an allocation fails on the way.
  text->is_valid = false;
  text->plan = nullptr;
  text->tables.clear();
  text->shape.literals.clear();
  text->sql.assign(sql.data(), sql.size());
  if (absl::StrContains(sql, '\0') || !IsUtf8(sql)) return *text;
  FindShape(text->sql, text->shape);
  text->is_valid = true;
  return *text;
}

absl::Status StatementPlanner::FindTableNames() {
  if (!text_->is_valid) return TableNamesOf(text_->sql, limits()).status();
  const std::string& shape = text_->shape.key;
  if (const std::vector<std::string>* names = recent_names_.Find(shape)) {
    text_->tables = *names;
    return absl::OkStatus();
  }
  {
    const absl::ReaderMutexLock lock(&shared_.mutex);
    if (const std::vector<std::string>* names = shared_.names.Find(shape)) text_->tables = *names;
  }
  if (text_->tables.empty()) {
    ASSIGN_OR_RETURN(text_->tables, TableNamesOf(text_->sql, limits()));
    const absl::MutexLock lock(&shared_.mutex);
    shared_.names.Add(shape, text_->tables);
  }
  recent_names_.Add(shape, text_->tables);
  return absl::OkStatus();
}

uint64_t StatementPlanner::NumberOf(const table::Version& table) {
  if (schema_numbers_.size() > kMostSchemaNumbers) schema_numbers_.clear();
  SchemaNumber& known = schema_numbers_[&table.schema()];
  if (known.owner.expired()) known = {table.contents().charged_schema, ++last_schema_number_};
  return known.number;
}

absl::StatusOr<PlanCache::PlanPointer> StatementPlanner::Plan(Literals literals) {
  Text& text = *text_;
  // The context is what the key of the plan as written has besides the text.
  StartKey(Literals::kAsWritten, context_);
  context_.push_back(static_cast<char>(literals));
  if (text.plan != nullptr && text.generation == generation_ && text.context == context_) {
    return text.plan->plan;
  }
  text.plan = nullptr;
  const absl::Cleanup drop_large_plan = [this] { large_plan_ = {}; };
  ASSIGN_OR_RETURN(const OwnPlan* found, FindPlan(literals));
  text.finishes_with_literals = found->cached->lifted.are_used_after_scans;
  if (found != &large_plan_ && context_.size() <= kLongestKeptContext) {
    text.context = context_;
    text.generation = generation_;
    text.plan = found;
  }
  return found->plan;
}

absl::StatusOr<const StatementPlanner::OwnPlan*> StatementPlanner::FindPlan(Literals literals) {
  sql::LiteralValues& values = text_->values;
  values.Clear();
  if (literals == Literals::kAsWritten || !text_->is_valid) return FindAsWritten();
  literals_ = text_->shape.literals;
  for (int i = 0; i < std::ssize(parameters_); ++i) {
    const std::optional<Value>& value = parameters_[i].value;
    if (const auto* text = value ? std::get_if<std::string>(&*value) : nullptr) {
      literals_.push_back(sql::Literal::OfParameter(i, *text));
    }
  }
  if (literals_.empty()) return FindAsWritten();

  ASSIGN_OR_RETURN(const OwnPlan* variant, FindVariant());
  if (variant->plan == nullptr || !values.Read(variant->cached->lifted, literals_)) {
    return FindAsWritten();
  }
  if (literals == Literals::kLifted || values.size() == 0) return variant;

  const absl::Cleanup drop_values = [&] { values.Clear(); };
  if (variant->plan->plan.subqueries != nullptr) return FindAsWritten();
  StartKey(Literals::kPutBack, key_);
  key_ += text_->sql;
  return Find([&]() -> absl::StatusOr<CachedPlan> {
    MemoryCharge charge;
    RETURN_IF_ERROR(charge.Cover(variant->plan->bytes));
    CachedPlan copy{.is_copy = true};
    ASSIGN_OR_RETURN(copy.plan, ChargeAndPrepare(PutLiteralsBack(variant->plan->plan,
                                                                 parameters_.size(), values)));
    return copy;
  });
}

absl::StatusOr<const StatementPlanner::OwnPlan*> StatementPlanner::FindAsWritten() {
  StartKey(Literals::kAsWritten, key_);
  key_ += text_->sql;
  return Find([this] { return MakeAsWritten(); });
}

// The first plan of a shape says which literals are pinned, and so what a variant's key holds.
absl::StatusOr<const StatementPlanner::OwnPlan*> StatementPlanner::FindVariant() {
  StartKey(Literals::kLifted, key_);
  AppendSized(key_, text_->shape.key);
  for (const sql::Literal& literal : std::span(literals_).subspan(text_->shape.literals.size())) {
    AppendRaw(key_, literal.kind);
  }
  ASSIGN_OR_RETURN(const OwnPlan* first, Find([this] { return MakeVariant(nullptr); }));
  if (first->plan == nullptr) return first;
  const size_t shape_bytes = key_.size();
  first->cached->lifted.AppendVariant(literals_, key_);
  if (absl::string_view(key_).substr(shape_bytes) == first->cached->variant) return first;
  return Find([&] { return MakeVariant(&first->cached->lifted); });
}

absl::StatusOr<const StatementPlanner::OwnPlan*> StatementPlanner::Find(PlanCache::Make make) {
  if (const auto known = plans_.find(key_); known != plans_.end()) return &known->second;
  OwnPlan own;
  ASSIGN_OR_RETURN(own.cached, shared_.cache.Get(SharedKey(key_), make));
  own.plan = own.cached->plan;
  const size_t bytes = own.cached->BytesWith(key_);
  if (bytes > kOwnPlanBytes) return &(large_plan_ = std::move(own));
  if (plan_bytes_ + bytes > kOwnPlanBytes) {
    plans_.clear();
    plan_bytes_ = 0;
    ++generation_;
  }
  plan_bytes_ += bytes;
  own.plan = {std::make_shared<PlanCache::PlanPointer>(own.plan), own.plan.get()};
  std::string key = key_;  // copied first, since the map cannot recover if a copy throws
  return &plans_.try_emplace(std::move(key), std::move(own)).first->second;
}

// A lifted plan's key leaves out the parameters' texts, which count as literals.
void StatementPlanner::StartKey(Literals literals, std::string& key) const {
  key = schema_key_;
  AppendRaw(key, plans_for_versions_);
  for (size_t i = 0; plans_for_versions_ && i < tables_->size(); ++i) {
    if ((*tables_)[i] != nullptr) AppendRaw(key, (*tables_)[i]->label().number);
  }
  struct {
    std::array<char, sizeof(uint64_t)> scope;
    int time_zone;
    uint32_t parameter_count;
    uint32_t literals;
  } header{{},
           time_zone_.id(),
           static_cast<uint32_t>(parameters_.size()),
           static_cast<uint32_t>(literals)};
  std::memcpy(header.scope.data(), owner_.id.data(), header.scope.size());
  AppendRaw(key, header);
  for (const auto& [type, value, is_clock] : parameters_) {
    if (is_clock) key.push_back('\0');  // no type has this id
    AppendRaw(key, std::array<uint8_t, 4>{static_cast<uint8_t>(type.id), type.precision, type.scale,
                                          static_cast<uint8_t>(value ? value->index() + 1 : 0)});
    if (!value) continue;
    if (const auto* integer = std::get_if<Int128>(&*value)) AppendRaw(key, *integer);
    if (const auto* real = std::get_if<double>(&*value)) AppendRaw(key, ToOrdered(*real));
    const auto* text = std::get_if<std::string>(&*value);
    if (text != nullptr && literals != Literals::kLifted) AppendSized(key, *text);
  }
}

// Other planners do not know this one's numbers for schemas.
std::string StatementPlanner::SharedKey(const std::string& key) const {
  std::string shared;
  AppendRaw(shared, static_cast<uint32_t>(tables_->size()));
  AppendSchema(shared, schema());
  for (const table::VersionPointer& table : std::span(*tables_).subspan(1)) {
    AppendSchema(shared, table->schema());
  }
  return std::move(shared.append(key, schema_key_.size()));
}

Statement StatementPlanner::MakeStatement() const {
  Statement statement{text_->sql, schema(), parameters_, time_zone_};
  for (const table::VersionPointer& table : *tables_) {
    if (!statement.rows.empty()) statement.other_schemas.push_back(table->schema());
    statement.rows.push_back(table != nullptr ? std::optional(table->source().rows) : std::nullopt);
  }
  statement.facts_of_key = [this](const RelationKey& key) {
    const table::VersionPointer& table = (*tables_)[key.relation.index];
    return FactsOfKey(key, {table->source(), table}, shared_.indexes);
  };
  return statement;
}

absl::StatusOr<CachedPlan> StatementPlanner::MakeAsWritten() const {
  CachedPlan made;
  ASSIGN_OR_RETURN(made.plan, ChargeAndPrepare(PlanStatement(MakeStatement(), limits())));
  return made;
}

absl::StatusOr<CachedPlan> StatementPlanner::MakeVariant(const sql::LiftedLiterals* first) {
  CachedPlan made;
  const LiftingTask task{text_->sql, literals_, first};
  absl::StatusOr<PlanCache::PlanPointer> plan =
      ChargeAndPrepare(PlanWithLiftedLiterals(MakeStatement(), task, limits(), made.lifted));
  if (plan.ok()) {
    made.plan = *std::move(plan);
    if (first == nullptr) made.lifted.AppendVariant(literals_, made.variant);
    return made;
  }
  // An error is the text's own only if the text also fails as it stands. Otherwise it is
  // remembered, so that lifting is not tried again.
  RETURN_IF_ERROR(RequestScope::status());
  std::string key;
  StartKey(Literals::kAsWritten, key);
  key += text_->sql;
  RETURN_IF_ERROR(shared_.cache.Get(SharedKey(key), [this] { return MakeAsWritten(); }).status());
  return CachedPlan{};
}

}  // namespace gpuagg::engine
