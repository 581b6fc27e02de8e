#include "client/cli/csv/decoder.h"

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <utility>

#include "absl/strings/str_cat.h"
#include "client/cli/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kBlockBytes = size_t{64} << 10;
// The largest window, and the flag that asks for a gzip header.
constexpr int kGzipWindowBits = 15 + 16;

// Null if iconv does not know the encoding.
iconv_t OpenConverter(const std::string& encoding) {
  iconv_t converter = iconv_open("UTF-8", encoding.c_str());
  return reinterpret_cast<intptr_t>(converter) == -1 ? nullptr : converter;
}

// Null if the file may be CSV.
const char* OtherFormat(std::string_view start, bool has_encoding) {
  static constexpr char kColumnar[] =
      "it is Parquet or Arrow, not CSV; give `gpuagg query` or `gpuagg load` the file's name, or "
      "pipe it to `python3 -m gpuagg`";
  static constexpr char kJson[] = "it is JSON, not CSV";
  static constexpr char kMarkup[] = "it is HTML or XML, not CSV";
  static constexpr std::pair<std::string_view, const char*> kSignatures[] = {
      {"\x28\xb5\x2f\xfd", "it is compressed with zstd; pipe it in through `zstd -dc`"},
      {"\xfd\x37zXZ", "it is compressed with xz; pipe it in through `xz -dc`"},
      {"BZh91AY&SY", "it is compressed with bzip2; pipe it in through `bzip2 -dc`"},
      {"PK\x03\x04", "it is a zip archive or a spreadsheet; unpack it, or save it as CSV"},
      {"\xd0\xcf\x11\xe0", "it is an Excel workbook; save it as CSV"},
      {"SQLite format 3\0"sv, "it is an SQLite database, not CSV"},
      {"PAR1\x15", kColumnar},
      {"ARROW1\0"sv, kColumnar},
      {"\xff\xff\xff\xff", kColumnar},
      {"{\"", kJson},
      {"[{\"", kJson},
      {"{\n", kJson},
      {"[\n", kJson},
      {"<?xml", kMarkup},
      {"<!DOCTYPE", kMarkup},
      {"<!doctype", kMarkup},
  };
  for (const auto& [signature, problem] : kSignatures) {
    if (start.starts_with(signature)) return problem;
  }
  if (start.substr(std::min<size_t>(257, start.size())).starts_with("ustar") &&
      start.find('\0') != std::string_view::npos) {
    return "it is a tar archive; unpack it";
  }
  if (!has_encoding && (start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff"))) {
    return "it is UTF-16, not UTF-8; give --encoding utf-16";
  }
  return nullptr;
}

}  // namespace

bool IsKnownEncoding(const std::string& encoding) {
  // A suffix such as //IGNORE would drop bytes in silence.
  iconv_t converter = encoding.find('/') == std::string::npos ? OpenConverter(encoding) : nullptr;
  return converter != nullptr && iconv_close(converter) == 0;
}

Decoder::Decoder(Input& input, std::string encoding)
    : input_(input), encoding_(std::move(encoding)) {}

Decoder::~Decoder() {
  if (is_compressed_) inflateEnd(&zlib_);
  if (converter_ != nullptr) iconv_close(converter_);
}

absl::Status Decoder::Start() {
  RETURN_IF_ERROR(Extend(raw_, &Decoder::ReadRaw).status());
  is_compressed_ = raw_.bytes.starts_with("\x1f\x8b");
  if (is_compressed_ && inflateInit2(&zlib_, kGzipWindowBits) != Z_OK) {
    return Fault("there is no memory to decompress it");
  }
  RETURN_IF_ERROR(Extend(inflated_, &Decoder::ReadInflated).status());
  if (const char* problem = OtherFormat(inflated_.bytes, !encoding_.empty())) return Fault(problem);
  if (encoding_.empty()) return absl::OkStatus();
  converter_ = OpenConverter(encoding_);
  return converter_ != nullptr ? absl::OkStatus() : Fault("unknown encoding " + Quoted(encoding_));
}

absl::StatusOr<size_t> Decoder::Read(char* buffer, size_t size) {
  if (converter_ != nullptr) return ReadConverted(buffer, size);
  return inflated_.bytes.empty() ? ReadInflated(buffer, size) : inflated_.MoveTo(buffer, size);
}

size_t Decoder::Backlog::MoveTo(char* buffer, size_t size) {
  const size_t moved = bytes.copy(buffer, size);
  bytes.remove_prefix(moved);
  return moved;
}

absl::StatusOr<bool> Decoder::Extend(Backlog& backlog, Stage stage) {
  const size_t kept = backlog.bytes.size();
  std::ranges::copy(backlog.bytes, backlog.storage.data());
  backlog.storage.resize(std::max(backlog.storage.size(), kept + kBlockBytes));
  ASSIGN_OR_RETURN(const size_t got, (this->*stage)(&backlog.storage[kept], kBlockBytes));
  backlog.bytes = {backlog.storage.data(), kept + got};
  return got > 0;
}

absl::StatusOr<size_t> Decoder::ReadRaw(char* buffer, size_t size) {
  return input_.Read(buffer, size);
}

absl::StatusOr<size_t> Decoder::ReadInflated(char* buffer, size_t size) {
  if (!is_compressed_)
    return raw_.bytes.empty() ? ReadRaw(buffer, size) : raw_.MoveTo(buffer, size);
  zlib_.next_out = reinterpret_cast<Bytef*>(buffer);
  zlib_.avail_out = size;
  while (zlib_.avail_out > 0) {
    if (raw_.bytes.empty()) RETURN_IF_ERROR(Extend(raw_, &Decoder::ReadRaw).status());
    if (raw_.bytes.empty() && !is_in_member_) break;
    zlib_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(raw_.bytes.data()));
    zlib_.avail_in = raw_.bytes.size();
    const int outcome = inflate(&zlib_, Z_NO_FLUSH);
    raw_.bytes.remove_prefix(raw_.bytes.size() - zlib_.avail_in);
    if (outcome == Z_BUF_ERROR) return Fault("its gzip data is cut short");
    if (outcome != Z_OK && outcome != Z_STREAM_END) {
      return Fault(absl::StrCat("its gzip data is damaged: ", zlib_.msg ? zlib_.msg : "no memory"));
    }
    is_in_member_ = outcome == Z_OK;
    // Another may follow, as after `cat a.gz b.gz`.
    if (!is_in_member_) inflateReset(&zlib_);
  }
  return size - zlib_.avail_out;
}

absl::StatusOr<size_t> Decoder::ReadConverted(char* buffer, size_t size) {
  while (true) {
    char* in = const_cast<char*>(inflated_.bytes.data());
    size_t in_left = inflated_.bytes.size();
    char* out = buffer;
    size_t out_left = size;
    errno = 0;
    iconv(converter_, &in, &in_left, &out, &out_left);
    const bool is_illegal = errno == EILSEQ;
    inflated_.bytes = {in, in_left};
    converted_lines_ += std::count(buffer, out, '\n');
    if (out != buffer) return out - buffer;
    ASSIGN_OR_RETURN(const bool has_more, Extend(inflated_, &Decoder::ReadInflated));
    if (is_illegal || (!has_more && in_left > 0)) {
      return Fault(absl::StrCat("line ", converted_lines_ + 1, " is not ", Printable(encoding_),
                                " text; give another --encoding"));
    }
    if (has_more) continue;
    // Some encodings hold a letter back, in case an accent follows.
    iconv(converter_, nullptr, nullptr, &out, &out_left);
    return out - buffer;
  }
}

absl::Status Decoder::Fault(const std::string& problem) const {
  return absl::InvalidArgumentError(input_.name() + ": " + problem);
}

}  // namespace gpuagg::cli
