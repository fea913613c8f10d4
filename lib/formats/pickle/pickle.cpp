#include "lib/formats/pickle/pickle.h"

#include <bit>
#include <cmath>

#include "lib/base/format.h"
#include "lib/base/text.h"

namespace deepscale {
namespace {

constexpr size_t kMostPickledValues = 3'000'000;
constexpr size_t kMostOpcodes = 5 * kMostPickledValues;
constexpr size_t kLongestPickledName = 200;

/// The stack machine of Python's pickletools, whose names for the opcodes stand in the comments.
class Unpickler {
 public:
  Unpickler(ByteReader& reader, std::deque<Pickled>& values) : reader_(reader), values_(values) {}

  const Pickled* run() {
    for (size_t count = 0; count < kMostOpcodes && values_.size() < kMostPickledValues; ++count) {
      const char opcode = reader_.take(1)[0];
      if (opcode == '.') return pop();
      if (!push_scalar(opcode) && !build_container(opcode) && !record_call(opcode) && !shuffle(opcode)) {
        damaged(formatted("0x{:02x} is no opcode of protocols 2 to 5", static_cast<uint8_t>(opcode)));
      }
    }
    throw InputError("holds more than 3 million Python values, which is more than this tool reads");
  }

 private:
  using Kind = Pickled::Kind;
  using Items = std::vector<const Pickled*>;

  [[noreturn]] static void damaged(std::string_view how) {
    throw InputError(formatted("holds a damaged pickle: {}. Copy or save it again", how));
  }

  bool push(Pickled value) {
    stack_.push_back(&values_.emplace_back(std::move(value)));
    return true;
  }

  Pickled* top() const {
    if (stack_.size() <= (marks_.empty() ? 0 : marks_.back())) damaged("a value is missing");
    return stack_.back();
  }

  Pickled* pop() {
    Pickled* value = top();
    stack_.pop_back();
    return value;
  }

  Items pop_last(size_t count) {
    Items items(count);
    while (count > 0) items[--count] = pop();
    return items;
  }

  Items pop_to_mark() {
    if (marks_.empty()) damaged("a mark is missing");
    Items items = pop_last(stack_.size() - marks_.back());
    marks_.pop_back();
    return items;
  }

  bool push_sized(Kind kind, size_t width) {
    return push({.kind = kind, .text = reader_.take(reader_.number(width))});
  }

  bool push_integer(uint64_t value) {
    return push({.kind = Kind::kInteger, .integer = static_cast<int64_t>(value)});
  }

  /// Two's complement. What does not fit 64 bits becomes a float.
  bool push_signed(uint64_t width) {
    const std::string_view bytes = reader_.take(width);
    if (width == 0) return push_integer(0);
    if (width <= 8) {
      const int unused = 64 - 8 * static_cast<int>(width);
      return push_integer(static_cast<int64_t>(ByteReader(bytes).number(width) << unused) >> unused);
    }
    const auto leading = static_cast<int64_t>(ByteReader(bytes.substr(width - 8)).number(8));
    const int shift = 8 * static_cast<int>(std::min<uint64_t>(width - 8, 200));
    return push({.kind = Kind::kFloat, .number = std::ldexp(static_cast<double>(leading), shift)});
  }

  bool push_line() {
    const size_t end = reader_.rest().substr(0, 4096).find('\n');
    push({.kind = Kind::kText, .text = reader_.take(end)});
    reader_.take(1);
    return true;
  }

  // clang-format off
  bool push_scalar(char opcode) {
    switch (opcode) {
      case 'N': return push({});                                   // NONE
      case '\x88': return push({.kind = Kind::kFlag, .integer = 1});  // NEWTRUE
      case '\x89': return push({.kind = Kind::kFlag});             // NEWFALSE
      case 'K': return push_integer(reader_.number(1));            // BININT1
      case 'M': return push_integer(reader_.number(2));            // BININT2
      case 'J': return push_signed(4);                             // BININT
      case '\x8a': return push_signed(reader_.number(1));          // LONG1
      case '\x8b': return push_signed(reader_.number(4));          // LONG4
      case 'U': case '\x8c': return push_sized(Kind::kText, 1);    // SHORT_BINSTRING, SHORT_BINUNICODE
      case 'T': case 'X': return push_sized(Kind::kText, 4);       // BINSTRING, BINUNICODE
      case '\x8d': return push_sized(Kind::kText, 8);              // BINUNICODE8
      case 'C': return push_sized(Kind::kBytes, 1);                // SHORT_BINBYTES
      case 'B': return push_sized(Kind::kBytes, 4);                // BINBYTES
      case '\x8e': case '\x96': return push_sized(Kind::kBytes, 8);  // BINBYTES8, BYTEARRAY8
      case 'G':                                                    // BINFLOAT
        return push({.kind = Kind::kFloat, .number = std::bit_cast<double>(__builtin_bswap64(reader_.number(8)))});
      default: return false;
    }
  }

  bool build_container(char opcode) {
    switch (opcode) {
      case ']': case ')': case '\x8f': return push_list({});       // EMPTY_LIST, EMPTY_TUPLE, EMPTY_SET
      case '\x85': return push_list(pop_last(1));                  // TUPLE1
      case '\x86': return push_list(pop_last(2));                  // TUPLE2
      case '\x87': return push_list(pop_last(3));                  // TUPLE3
      case 't': case 'l': case '\x91': return push_list(pop_to_mark());  // TUPLE, LIST, FROZENSET
      case '}': return push({.kind = Kind::kDict, .has_keys = true});  // EMPTY_DICT
      case 'a': return extend(pop_last(1), false);                 // APPEND
      case 'e': case '\x90': return extend(pop_to_mark(), false);  // APPENDS, ADDITEMS
      case 's': return extend(pop_last(2), true);                  // SETITEM
      case 'u': return extend(pop_to_mark(), true);                // SETITEMS
      default: return false;
    }
  }

  bool record_call(char opcode) {
    switch (opcode) {
      case 'c': push_line(); push_line(); [[fallthrough]];         // GLOBAL
      case '\x93': return push({.kind = Kind::kName, .items = pop_last(2)});  // STACK_GLOBAL
      case '\x92': pop(); [[fallthrough]];                         // NEWOBJ_EX
      case 'R': case '\x81': return push_call(pop_last(2));        // REDUCE, NEWOBJ
      case 'b': return set_state(pop());                           // BUILD
      case 'Q': return push({.kind = Kind::kPersistent, .arguments = pop()});  // BINPERSID
      default: return false;
    }
  }

  bool shuffle(char opcode) {
    switch (opcode) {
      case '\x80': reader_.take(1); return true;                   // PROTO
      case '\x95': reader_.take(8); return true;                   // FRAME
      case '(': marks_.push_back(stack_.size()); return true;      // MARK
      case '0': pop(); return true;                                // POP
      case '1': pop_to_mark(); return true;                        // POP_MARK
      case 'q': return remember(reader_.number(1));                // BINPUT
      case 'r': return remember(reader_.number(4));                // LONG_BINPUT
      case '\x94': return remember(memo_.size());                  // MEMOIZE
      case 'h': return recall(reader_.number(1));                  // BINGET
      case 'j': return recall(reader_.number(4));                  // LONG_BINGET
      default: return false;
    }
  }
  // clang-format on

  bool push_list(Items items) { return push({.kind = Kind::kList, .items = std::move(items)}); }

  bool push_call(const Items& parts) {
    return push({.kind = Kind::kCall, .callee = parts[0], .arguments = parts[1]});
  }

  bool set_state(const Pickled* state) {
    top()->state = state;
    return true;
  }

  bool extend(const Items& items, bool has_keys) {
    Pickled& container = *top();
    const bool is_open =
        container.kind == Kind::kCall && (container.items.empty() || container.has_keys == has_keys);
    if ((!is_open && container.kind != (has_keys ? Kind::kDict : Kind::kList)) ||
        (has_keys && items.size() % 2 != 0)) {
      damaged("items do not fit their container");
    }
    container.has_keys = has_keys;
    container.items.insert(container.items.end(), items.begin(), items.end());
    return true;
  }

  bool remember(uint64_t index) {
    // Writers number what they remember one by one.
    if (index > values_.size() + 256) damaged("a reference is out of range");
    memo_.resize(std::max(memo_.size(), index + 1));
    memo_[index] = top();
    return true;
  }

  bool recall(uint64_t index) {
    if (index >= memo_.size() || memo_[index] == nullptr) damaged("a reference leads nowhere");
    stack_.push_back(memo_[index]);
    return true;
  }

  ByteReader& reader_;
  std::deque<Pickled>& values_;
  std::vector<Pickled*> stack_;
  std::vector<size_t> marks_;
  std::vector<Pickled*> memo_;
};

}  // namespace

const Pickled& Pickled::operator[](size_t index) const {
  static const Pickled none;
  return index < items.size() ? *items[index] : none;
}

std::string Pickled::name() const {
  const Pickled* named = kind == Kind::kCall ? callee : this;
  // The legacy format of torch.save stores a module's class as ("module", CLASS, FILE, SOURCE).
  if (named->kind == Kind::kPersistent && (*named->arguments)[0].text == "module")
    named = &(*named->arguments)[1];
  if (named->kind != Kind::kName) return "";
  return shorten((*named)[0].text, kLongestPickledName) + "." +
         shorten((*named)[1].text, kLongestPickledName);
}

Pickle::Pickle(ByteReader& reader) : root_(Unpickler(reader, values_).run()) {}

}  // namespace deepscale
