// Every other layer includes this, for all of core/ and the standard headers that nearly every file needs.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "quilt/core/limits.hpp"
#include "quilt/core/numbers.hpp"
#include "quilt/core/status.hpp"
#include "quilt/core/vector.hpp"
