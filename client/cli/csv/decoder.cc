#include "client/cli/csv/decoder.h"

#include <iconv.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "client/cli/base/terminal.h"
#include "proto/status_macros.h"

namespace gpuagg::cli {
namespace {

using std::string_view_literals::operator""sv;

constexpr size_t kBlockBytes = size_t{64} << 10;

class Gunzip final : public ByteStream {
 public:
  // Adding 16 to the window size asks for a gzip header. If this fails, so does `inflate`.
  explicit Gunzip(Input& input) : input_(input) { inflateInit2(&zlib_, MAX_WBITS + 16); }
  ~Gunzip() override { inflateEnd(&zlib_); }

  absl::StatusOr<size_t> Read(char* buffer, size_t size) override {
    zlib_.next_out = reinterpret_cast<Bytef*>(buffer);
    zlib_.avail_out = size;
    while (zlib_.avail_out > 0) {
      if (zlib_.avail_in == 0) {
        ASSIGN_OR_RETURN(zlib_.avail_in, input_.Read(block_.data(), block_.size()));
        zlib_.next_in = reinterpret_cast<Bytef*>(block_.data());
        if (zlib_.avail_in == 0 && zlib_.total_in == 0) break;
      }
      const int outcome = inflate(&zlib_, Z_NO_FLUSH);
      if (outcome == Z_BUF_ERROR) return Refusal(input_.name(), ": its gzip data is cut short");
      if (outcome != Z_OK && outcome != Z_STREAM_END) {
        return Refusal(input_.name(), ": its gzip data is damaged: ", zError(outcome));
      }
      // Another member may follow, as after `cat a.gz b.gz`.
      if (outcome == Z_STREAM_END) inflateReset(&zlib_);
    }
    return size - zlib_.avail_out;
  }

 private:
  Input& input_;
  z_stream zlib_ = {};
  std::string block_ = std::string(kBlockBytes, 0);
};

class Transcoder final : public ByteStream {
 public:
  // REQUIRES: IsKnownEncoding(encoding).
  Transcoder(ByteStream& source, const std::string& name, const std::string& encoding)
      : source_(source), name_(name), encoding_(encoding) {}
  ~Transcoder() override { iconv_close(iconv_); }

  absl::StatusOr<size_t> Read(char* buffer, size_t size) override {
    char* out = buffer;
    for (bool is_at_end = false; out == buffer && !is_at_end;) {
      bool has_more = true;
      if (left_ < kBlockBytes / 2) {
        std::memmove(block_.data(), in_, left_);
        in_ = block_.data();
        ASSIGN_OR_RETURN(const size_t got, source_.Read(in_ + left_, kBlockBytes - left_));
        has_more = got > 0;
        left_ += got;
      }
      is_at_end = left_ == 0;
      errno = 0;
      // A null input flushes a letter that the encoding held back in case an accent follows.
      iconv(iconv_, is_at_end ? nullptr : &in_, &left_, &out, &size);
      if (out == buffer && (errno == EILSEQ || (errno == EINVAL && !has_more))) {
        return Refusal(name_, ": line ", line_, " is not ", Printable(encoding_),
                       " text; give another --encoding");
      }
    }
    line_ += std::count(buffer, out, '\n');
    return out - buffer;
  }

 private:
  ByteStream& source_;
  const std::string& name_;
  const std::string& encoding_;
  iconv_t iconv_ = iconv_open("UTF-8", encoding_.c_str());
  std::string block_ = std::string(kBlockBytes, 0);
  char* in_ = block_.data();  // the `left_` bytes of `block_` that are not yet converted
  size_t left_ = 0;
  size_t line_ = 1;
};

// Says what a file that starts so is, if it is not CSV. Otherwise null.
const char* OtherFormat(std::string_view start) {
  const auto is = [&](auto... signatures) { return (start.starts_with(signatures) || ...); };
  if (is("\x28\xb5\x2f\xfd")) return "compressed with zstd; pipe it in through `zstd -dc`";
  if (is("\xfd\x37zXZ")) return "compressed with xz; pipe it in through `xz -dc`";
  if (is("BZh91AY&SY")) return "compressed with bzip2; pipe it in through `bzip2 -dc`";
  if (is("PK\x03\x04")) return "a zip archive or a spreadsheet; unpack it, or save it as CSV";
  if (is("\xd0\xcf\x11\xe0")) return "an Excel workbook; save it as CSV";
  if (is("SQLite format 3\0"sv)) return "an SQLite database, not CSV";
  if (is("{\"", "[{\"", "{\n", "[\n")) return "JSON, not CSV";
  if (is("<?xml", "<!DOCTYPE", "<!doctype")) return "HTML or XML, not CSV";
  if (is("PAR1\x15", "ARROW1\0"sv, "\xff\xff\xff\xff")) {
    return "Parquet or Arrow, not CSV; give `gpuagg query` or `gpuagg load` the file's name, or "
           "pipe it to `python3 -m gpuagg`";
  }
  const bool is_tar = start.find("ustar", 257) == 257 && start.find('\0') != start.npos;
  return is_tar ? "a tar archive; unpack it" : nullptr;
}

absl::StatusOr<std::string> FirstBytes(ByteStream& stream) {
  std::string bytes(512, 0);
  size_t size = 0;
  for (size_t got = 1; got > 0 && size < bytes.size(); size += got) {
    ASSIGN_OR_RETURN(got, stream.Read(&bytes[size], bytes.size() - size));
  }
  return bytes.substr(0, size);
}

}  // namespace

bool IsKnownEncoding(const std::string& encoding) {
  // A suffix such as //IGNORE would drop bytes in silence. Closing fails if opening did.
  return encoding.find('/') == encoding.npos &&
         iconv_close(iconv_open("UTF-8", encoding.c_str())) == 0;
}

absl::Status Decoder::Open(Input& input, const std::string& encoding) {
  RETURN_IF_ERROR(input.Rewind());
  ASSIGN_OR_RETURN(std::string start, FirstBytes(input));
  if (start.starts_with("\x1f\x8b")) {
    RETURN_IF_ERROR(input.Rewind());
    Gunzip peek(input);
    ASSIGN_OR_RETURN(start, FirstBytes(peek));
    gzip_ = std::make_unique<Gunzip>(input);
  }
  if (const char* format = OtherFormat(start)) return Refusal(input.name(), ": it is ", format);
  text_ = gzip_ ? gzip_.get() : &input;
  const bool has_utf16_mark = start.starts_with("\xff\xfe") || start.starts_with("\xfe\xff");
  encoding_ = encoding.empty() ? (has_utf16_mark ? "utf-16" : "utf-8") : encoding;
  if (has_utf16_mark || !encoding.empty()) {
    transcoder_ = std::make_unique<Transcoder>(*text_, input.name(), encoding_);
    text_ = transcoder_.get();
  }
  return input.Rewind();
}

}  // namespace gpuagg::cli
